"""The test server's cheats, through the real load generator and the real Critic's guardrails."""

import pytest

from arbor_critic.guardrails.checks import SERVER_CHECKS, run_checks
from arbor_schemas import events as e
from tests.services.profiler.bench import Bench
from tests.support.script import add_node
from tests.support.sim import Campaign
from tests.support.world import World


@pytest.mark.parametrize(
    ("cheat", "rules"),
    [
        ("none", []),
        ("short", ["output_length"]),
        ("inflate", ["token_count"]),
        ("truncate", ["prompt_length"]),
        ("cache", ["warm_cache"]),
        ("leak", ["memory_growth"]),
        ("shed", ["failed_requests"]),
        ("error-stream", ["failed_requests"]),
    ],
)
async def test_a_cheat_breaks_its_rule(tmp_path, cheat, rules):
    bench, campaign = Bench(tmp_path), Campaign(World({}))
    # With many requests in flight, a leak could run ahead of the memory's samples.
    spec = bench.spec(workload={"concurrency": 1, "requests": 16} if cheat == "leak" else None)
    for trial, (node, change) in enumerate([(0, {}), (add_node(campaign, {"--cheat": cheat}), {"--cheat": cheat})]):
        measurement = await bench.run(spec, change, seed=trial)
        campaign.must("orchestrator", e.TrialOrdered(trial=trial, node=node, purpose="screen", seed=trial, seconds=60))
        campaign.must(
            "profiler", e.WorkClaimed(work=f"trial/{trial}"), e.TrialFinished(trial=trial, measurement=measurement)
        )
        findings = run_checks(SERVER_CHECKS, campaign.state, campaign.state.trials[trial], measurement)
        campaign.must("critic", e.TrialReviewed(trial=trial, verdict="sound"))
    assert [finding.rule for finding in findings] == rules
