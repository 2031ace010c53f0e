"""Real launches of llama.cpp that fail, judged by the real Critic."""

import pytest

from arbor_critic.decide import decide
from arbor_profiler.survey import survey
from arbor_schemas import events as e
from arbor_schemas.settings import describe_region
from arbor_schemas.spec import Serve, Workload
from tests.services.profiler.bench import Bench
from tests.support.script import add_node
from tests.support.sim import Campaign
from tests.support.world import World

SMALL = "--ctx-size > 0 and --ctx-size <="
FAILURES = [
    (
        {"--cache-type-v": "q8_0", "--flash-attn": "off"},
        "invalid_config",
        "--cache-type-v = q8_0 and --flash-attn = off",
    ),
    ({"--parallel": "300"}, "invalid_config", "--parallel > 256"),
    ({"--ctx-size": "40000000"}, "out_of_memory", "--ctx-size >= 40000000"),
    ({"--draft-max": "8"}, "invalid_config", "--draft-max is set"),
    ({"--ctx-size": "512", "--parallel": "16"}, "invalid_config", f"--parallel >= 16 and {SMALL} 512"),
    (
        {"--ctx-size": "256", "--parallel": "8", "--kv-unified": True},
        "invalid_config",
        f"--parallel >= 8 and {SMALL} 256 and --kv-unified is set",
    ),
]


@pytest.mark.parametrize(("change", "cause", "region"), FAILURES, ids=[region for *_, region in FAILURES])
async def test_the_cause_and_the_constraint(change, cause, region, llama_server, smol_model, tmp_path):
    tokens = (300, 300) if change.get("--parallel") == "16" else (30, 30)
    serve = Serve(command=(str(llama_server), "-m", str(smol_model)))
    world = World({}, options={"serve": serve, "workload": Workload(input_tokens=tokens, requests=8)})
    found = await survey(world.spec(9))
    bench = Bench(tmp_path)
    world.survey = lambda: found
    campaign = Campaign(world)
    order = e.TrialOrdered(trial=0, node=add_node(campaign, change), purpose="screen", seed=1, seconds=120)
    measurement = await bench.run(campaign.state.spec, change)
    campaign.must("orchestrator", order)
    campaign.must("profiler", e.WorkClaimed(work="trial/0"), e.TrialFinished(trial=0, measurement=measurement))
    campaign.must("critic", *decide(campaign.state, bench.data[measurement.log].decode()))
    review = campaign.state.trials[0].review
    assert (review.verdict, review.diagnosis.cause) == ("crashed", cause)
    assert [describe_region(motion.event.region) for motion in campaign.state.motions] == [region]
