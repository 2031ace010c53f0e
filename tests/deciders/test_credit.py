"""Which settings are left out for a screen, because they only ever shared a gain."""

import pytest

from arbor_orchestrator.belief import Belief
from arbor_orchestrator.credit import unearned
from arbor_schemas import events as e
from arbor_schemas.actions import Action, Brief
from tests.support.sim import Campaign
from tests.support.world import World, crash

SLOTS, MORE_SLOTS = (Action(key="--slots", value=value, category="slots", speedup=0.2) for value in ("8", "16"))
QUANTIZE = Action(key="--quantize", value="on", category="weights", speedup=0.4)
FUSED = Action(key="--fused", value="on", category="kernels", speedup=0.1, needs={"--quantize": "on"})
PLAIN = Action(key="--plain", value="on", category="plain")
BROKEN = Action(key="--broken", value="on", category="broken")
OFFERED = SLOTS, MORE_SLOTS, QUANTIZE, FUSED, PLAIN, BROKEN


def screened(*steps):
    """Each step is a parent, and the actions to add to it or the key to undo."""
    world = World({action.key: ["off"] for action in OFFERED})
    world.fault = lambda settings, _: crash("it broke") if settings["--broken"] == "on" else None
    campaign = Campaign(world)
    campaign.must("specialist", e.ActionsOffered(source="playbook", epoch=0, actions=OFFERED))
    campaign.run(until=lambda state: len(state.trials) >= 3 and not state.pending)
    for parent, *moves in steps:
        brief = Brief(undo=tuple(moves)) if isinstance(moves[0], str) else Brief(actions=tuple(moves))
        node, trial = len(campaign.state.nodes), len(campaign.state.trials)
        campaign.must("orchestrator", e.NodeOpened(node=node, parent=parent, brief=brief))
        campaign.specialist()
        order = e.TrialOrdered(trial=trial, node=node, purpose="screen", seed=trial, seconds=600, probe=True)
        campaign.must("orchestrator", order)
        assert campaign.profiler() and campaign.critic()
    return campaign.state


@pytest.mark.parametrize(
    ("steps", "head", "keys"),
    [
        pytest.param([(0, SLOTS, QUANTIZE, PLAIN)], 1, {"--slots", "--quantize"}, id="came together"),
        pytest.param([(0, QUANTIZE, PLAIN)], 1, set(), id="the only one expected to gain"),
        pytest.param([(0, SLOTS), (1, QUANTIZE), (2, MORE_SLOTS)], 3, set(), id="came one by one"),
        pytest.param([(0, SLOTS, QUANTIZE), (1, MORE_SLOTS)], 2, {"--quantize"}, id="its partner moved"),
        pytest.param([(0, SLOTS, QUANTIZE), (1, "--quantize")], 1, {"--slots"}, id="left out once"),
        pytest.param([(0, SLOTS, QUANTIZE), (0, SLOTS, BROKEN)], 1, {"--slots", "--quantize"}, id="only in a crash"),
        pytest.param([(0, FUSED)], 1, {"--fused"}, id="a prerequisite stays"),
    ],
)
def test_credit_must_be_earned(steps, head, keys):
    state = screened(*steps)
    assert unearned(Belief(state), state.nodes[head].settings) == keys
