"""What the search finds, and what the profile and earlier campaigns change about that."""

import pytest

from arbor_orchestrator.knowledge.recall import recall
from arbor_schemas import events as e
from arbor_schemas.actions import Action
from arbor_schemas.knowledge import Context, experience, similarity
from tests.support.sim import Campaign, everyday, simulate
from tests.support.world import World, each_sample

SWITCH = ["off", "on"]
IDLE = {f"--idle{number}": SWITCH for number in range(4)}


def offered(world, *actions):
    campaign = Campaign(world, 60)
    campaign.must("specialist", e.ActionsOffered(source="playbook", epoch=0, actions=actions))
    return campaign.run()


def first_tried(state):
    return state.nodes[1].opened.brief.actions[0].key


@pytest.fixture(scope="module")
def earlier():
    return experience(simulate(name="earlier").state)


def test_changes_that_pay_only_together_are_found_and_the_rest_are_pruned():
    world = World(
        {"--a": SWITCH, "--b": SWITCH, **IDLE}, lambda s: 1.3 if s["--a"] == s["--b"] == "on" else 1, noise=0.004
    )
    assert simulate(world, 60).handed_back == {"--a": "on", "--b": "on"}


def test_an_ordered_knob_is_followed_to_its_peak():
    speeds = {"1": 1, "2": 1.15, "4": 1.3, "8": 1.45, "16": 1.6, "32": 1.3, "64": 0.9}
    assert simulate(World({"--size": list(speeds)}, lambda s: speeds[s["--size"]])).handed_back == {"--size": "16"}


@pytest.mark.parametrize("hot", ["gemm", "attention"])
def test_the_profile_decides_what_is_tried_first(hot):
    world = World({"--gemm": ["off"], "--attention": ["off"]})
    world.profile = lambda _: {"gemm": 0.1, "attention": 0.1} | {hot: 0.9}
    actions = (
        Action(key=f"--{name}", value="on", category=name, target=name, speedup=0.4) for name in ("gemm", "attention")
    )
    assert first_tried(offered(world, *actions).state) == f"--{hot}"


def test_a_keep_that_moves_the_bottleneck_is_profiled_and_opens_new_actions():
    world = World({"--gemm": ["off"], "--attention": ["off"]})
    world.speed = lambda s: 2 * 1.3 ** (s["--attention"] == "on") if s["--gemm"] == "on" else 1
    world.profile = lambda s: {"attention": 0.5 if s["--gemm"] == "on" else 0.05}
    gemm = Action(key="--gemm", value="on", category="gemm")
    attention = Action(
        key="--attention", value="on", category="attention", target="attention", speedup=0.4, opens_at=0.2
    )
    campaign = offered(world, gemm, attention)
    profiled = [trial.order.node for trial in campaign.state.trials if trial.order.purpose == "profile"]
    assert profiled == [0, *campaign.state.keeps] and len(campaign.state.keeps) == 2
    assert campaign.handed_back == {"--gemm": "on", "--attention": "on"}


def test_a_loss_that_came_with_a_gain_is_found_out_though_a_slow_calibration_flatters_both():
    world = World({"--slots": ["off"], "--quantize": ["off"], **IDLE}, noise=0.02)
    world.speed = lambda s: 1.25 ** (s["--slots"] == "on") * 0.85 ** (s["--quantize"] == "on")
    slowed = each_sample(lambda sample: sample._replace(done=1.5 * sample.done))
    world.fault = lambda _, trial: slowed if trial.order.purpose == "calibrate" else None
    hoped = {"--slots": 0.15, "--quantize": 0.35}
    campaign = offered(world, *(Action(key=key, value="on", category=key, speedup=hoped[key]) for key in hoped))
    assert campaign.state.nodes[1].settings.keys() >= hoped.keys()
    assert campaign.handed_back.keys() & hoped.keys() == {"--slots"}


def test_a_closing_campaign_distils_what_each_value_did(earlier):
    kinds = {(lesson.key, lesson.value): lesson.kind for lesson in earlier.lessons}
    assert (
        kinds.items()
        >= {("--batch", "32"): "gain", ("--graphs", "on"): "crash", ("--precision", "low"): "harm"}.items()
    )


def test_knowledge_leads_straight_to_the_gains_and_past_the_failures(earlier):
    state = simulate(launches=20, seed=1, knowledge=[earlier]).state
    assert state.nodes[1].settings.items() >= {"--batch": "32", "--fused": "on"}.items()
    assert not state.nodes[1].settings.keys() & {"--graphs", "--precision"}
    assert "--batch 32: gain" in " ".join(state.nodes[1].opened.brief.lessons)


def test_misleading_knowledge_is_outweighed(earlier):
    world = World(everyday().knobs, lambda s: 0.7 ** (s["--batch"] != "8") * 1.4 ** (s["--graphs"] == "on"))
    assert simulate(world, 60, knowledge=[earlier]).handed_back.items() >= {"--graphs": "on"}.items()


def test_a_failure_that_was_only_inherited_is_tried_last(earlier):
    world = World(
        everyday().knobs, lambda s: everyday().speed(s | {"--precision": "full"}) * 1.4 ** (s["--graphs"] == "on")
    )
    state = simulate(world, 60, knowledge=[earlier]).state
    assert "--graphs" not in state.nodes[1].settings and state.nodes[state.result.node].settings["--graphs"] == "on"


def test_another_model_or_device_is_trusted_less_and_another_engine_not_at_all(earlier):
    here = Context(engine="vllm", model="a", family="llama", device="cuda", hardware="H100")
    others = [
        {},
        {"model": "b"},
        {"model": "b", "family": "qwen"},
        {"device": "rocm", "hardware": "MI300"},
        {"engine": "x"},
    ]
    alike = [similarity(here, here.model_copy(update=other)) for other in others]
    assert alike == sorted(set(alike), reverse=True) and (alike[0], alike[-1]) == (1, 0)
    assert recall(Campaign(everyday()).state, [earlier.model_copy(update={"context": here})]).priors == ()
