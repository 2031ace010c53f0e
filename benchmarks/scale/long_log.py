"""The log of a very long campaign. Its choices are random, since the real search would take hours to make so many."""

import random

from arbor_schemas import events as e
from arbor_schemas.actions import Brief, Score
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.spec import Budget, Workload
from arbor_specialists.decide import build_change
from benchmarks.search.families import make_server
from tests.support.sim import Campaign


def grown(nodes, name="long"):
    """Stops where the Orchestrator must choose the next node."""
    world, draw = make_server("cliffs", 0).world(0.05), random.Random(0)
    world.options |= {"workload": Workload(concurrency=8, requests=16), "budget": Budget(time=3e7, launches=10 * nodes)}
    campaign = Campaign(world, name=name)
    campaign.run(until=lambda state: len(calibrations(state)) == 2)
    while len(campaign.state.nodes) < nodes:
        screen(campaign, draw.sample(campaign.state.actions, 3))
    return campaign


def screen(campaign, actions):
    node, trial = len(campaign.state.nodes), len(campaign.state.trials)
    terms = {"gain": 0.1, "cost": 1, "accuracy_risk": 0, "crash_risk": 0, "gap": 1, "exploration": 0}
    scores = tuple(Score(action=action.name, **terms) for action in actions)
    opened = e.NodeOpened(node=node, parent=0, brief=Brief(actions=tuple(actions)), scores=scores, rivals=scores * 2)
    campaign.must("orchestrator", opened)
    campaign.must("specialist", e.WorkClaimed(work=f"node/{node}"), build_change(campaign.state, f"node/{node}"))
    campaign.must(
        "orchestrator", e.TrialOrdered(trial=trial, node=node, purpose="screen", seed=trial, seconds=600, probe=True)
    )
    campaign.profiler()
    failure = campaign.state.trials[trial].measurement.failure
    findings = (e.Finding(rule="out_of_memory", detail=failure.message),) if failure else ()
    campaign.must("critic", e.TrialReviewed(trial=trial, verdict="crashed" if failure else "sound", findings=findings))
    campaign.must(
        "orchestrator", e.NodeClosed(node=node, outcome="crashed" if failure else "reverted", reason="no gain")
    )
