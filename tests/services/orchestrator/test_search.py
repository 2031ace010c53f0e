"""What the search finds, and what the profile and earlier campaigns change about that."""

import math
from dataclasses import replace

import pytest

from arbor_orchestrator.knowledge.recall import recall
from arbor_orchestrator.search.space import Space
from arbor_schemas import events as e
from arbor_schemas.actions import Action
from arbor_schemas.measurements import Usage
from arbor_schemas.telemetry import Telemetry
from arbor_schemas.views.knowledge import Context, experience, similarity
from tests.support.sim import Campaign, simulate, typical_world
from tests.support.world import World, crash, each_run, each_sample, with_fields

SWITCH = ["off", "on"]
IDLE = {f"--idle{number}": SWITCH for number in range(4)}


def run_with_actions(world, *actions, launches=60):
    campaign = Campaign(world, launches)
    campaign.must("specialist", e.ActionsOffered(source="playbook", epoch=0, actions=actions))
    return campaign.run()


@pytest.fixture(scope="module")
def earlier():
    return experience(simulate(launches=30, name="earlier").state)


def test_changes_that_gain_only_together_are_found_and_the_rest_are_pruned():
    world = World(
        {"--a": SWITCH, "--b": SWITCH, **IDLE}, lambda s: 1.3 if s["--a"] == s["--b"] == "on" else 1, noise=0.004
    )
    assert simulate(world, 30).handed_back == {"--a": "on", "--b": "on"}


@pytest.mark.parametrize("seed", range(3))
def test_a_lone_good_value_is_found_and_every_listed_value_is_tried(seed):
    values = ["1", "2", "3", "4", "5", "6"]
    campaign = simulate(World({"--size": values}, lambda s: 1.5 ** (s["--size"] == "6"), noise=0.01), 80, seed)
    assert campaign.handed_back == {"--size": "6"}
    assert {trial.settings.get("--size", "1") for trial in campaign.state.trials} == set(values)
    assert campaign.state.result.untried == {}


def test_the_result_names_the_values_that_the_budget_left_untried():
    state = simulate(World({"--backend": list("abcdefgh")}, noise=0.01), 8).state
    tried = {trial.settings["--backend"] for trial in state.trials if trial.settings}
    assert 0 < len(tried) < 7
    assert set(state.result.untried["--backend"]) == set("bcdefgh") - tried


@pytest.mark.parametrize("seed", range(2))
def test_a_quiet_host_launches_no_configuration_twice_but_for_proof(seed):
    state = simulate(replace(typical_world(), noise=0.005), 30, seed).state
    screens = [frozenset(trial.settings.items()) for trial in state.trials if trial.order.purpose == "screen"]
    assert len(set(screens)) == len(screens)
    assert state.launches - len(screens) <= 6
    assert state.result.gain.low > 1.5


def test_a_value_that_only_restates_the_default_is_not_launched():
    state = simulate(World({"--share": ["0.9", "0.90", "0.8", ".80"], "--fused": ["on", "ON"]}, noise=0.01)).state
    assert {setting for trial in state.trials for setting in trial.settings.items()} == {("--share", "0.8")}


def test_a_value_that_can_never_be_measured_is_given_up():
    world = World({"--real": SWITCH, "--odd": SWITCH, **IDLE}, lambda s: 1.3 ** (s["--real"] == "on"), noise=0.01)
    world.fault = lambda s, _: with_fields(telemetry=Telemetry(throttled=True)) if s["--odd"] == "on" else None
    campaign = simulate(world, 36)
    assert 2 <= sum("--odd" in trial.settings for trial in campaign.state.trials) <= 8
    assert campaign.handed_back == {"--real": "on"}


def test_a_configuration_that_can_never_be_confirmed_gives_way_to_the_next_best():
    world = World({"--mode": ["plain", "good", "odd"]}, lambda s: {"plain": 1, "good": 1.4, "odd": 2}[s["--mode"]])
    overloaded_generator = each_run(usage=Usage(generator=0.97))
    world.fault = lambda s, trial: (
        overloaded_generator if s["--mode"] == "odd" and trial.order.purpose == "confirm" else None
    )
    assert simulate(world, 50).handed_back == {"--mode": "good"}


@pytest.mark.parametrize("seed", range(2))
def test_a_value_that_crashes_only_in_one_combination_is_still_found(seed):
    world = World({"--tile": ["8", "64"], "--depth": ["4", "1"]}, lambda s: 2 ** (s["--tile"] == "64"), noise=0.01)
    world.fault = lambda s, _: crash("error: too large") if (s["--tile"], s["--depth"]) == ("64", "4") else None
    assert simulate(world, 20, seed).handed_back == {"--tile": "64", "--depth": "1"}


@pytest.mark.parametrize("seed", range(2))
def test_the_result_has_no_idle_setting_and_each_interval_contains_the_true_effect(seed):
    gains = {"--a": 1.5, "--b": 1.1}
    world = World({"--a": SWITCH, "--b": SWITCH, **IDLE}, noise=0.004)
    world.speed = lambda s: math.prod(gain for key, gain in gains.items() if s[key] == "on")
    campaign = simulate(world, 24, seed)
    assert campaign.handed_back == {"--a": "on", "--b": "on"}
    effects = campaign.state.result.effects
    assert {effect.key: math.exp(effect.gain) for effect in effects} == pytest.approx(gains, abs=0.03)
    assert all(effect.low < math.log(gains[effect.key]) < effect.high for effect in effects)
    assert all(effect in experience(campaign.state).lessons for effect in effects)


def test_an_ordered_knob_is_followed_to_its_peak():
    speeds = {"1": 1, "2": 1.15, "4": 1.3, "8": 1.45, "16": 1.6, "32": 1.3, "64": 0.9}
    assert simulate(World({"--size": list(speeds)}, lambda s: speeds[s["--size"]])).handed_back == {"--size": "16"}


@pytest.mark.parametrize("hot", ["gemm", "attention"])
def test_the_profile_decides_what_is_tried_first(hot):
    world = World({"--kernel": ["plain"]})
    world.profile = lambda _: {"gemm": 0.1, "attention": 0.1} | {hot: 0.9}
    actions = (
        Action(key="--kernel", value=name, category=name, target=name, speedup=0.4) for name in ("gemm", "attention")
    )
    assert run_with_actions(world, *actions, launches=7).state.nodes[1].settings == {"--kernel": hot}


def test_a_gain_that_moves_the_bottleneck_is_profiled_and_opens_new_actions():
    world = World({"--gemm": ["off"], "--attention": ["off"]})
    world.speed = lambda s: 2 * 1.3 ** (s["--attention"] == "on") if s["--gemm"] == "on" else 1
    world.profile = lambda s: {"attention": 0.5 if s["--gemm"] == "on" else 0.05}
    gemm = Action(key="--gemm", value="on", category="gemm")
    attention = Action(
        key="--attention", value="on", category="attention", target="attention", speedup=0.4, opens_at=0.2
    )
    campaign = run_with_actions(world, gemm, attention)
    profiled = [trial for trial in campaign.state.trials if trial.measurement.profile]
    assert [(t.order.purpose, t.settings) for t in profiled[:2]] == [("calibrate", {}), ("screen", {"--gemm": "on"})]
    assert campaign.handed_back == {"--gemm": "on", "--attention": "on"}


def test_a_misleading_profile_does_not_hide_the_largest_gain():
    idle = {f"--idle{number}": SWITCH for number in range(12)}
    world = World({"--chunk": ["off"], **idle}, noise=0.01, profile=lambda settings: {"gemm": 0.97, "attention": 0.03})
    world.speed = lambda settings: 1.5 ** (settings["--chunk"] == "on")
    hot = [Action(key=key, value="on", category=key, target="gemm", speedup=0.05) for key in idle]
    cold = Action(key="--chunk", value="on", category="chunk", target="attention", speedup=0.1, opens_at=0.1)
    assert "--chunk" in run_with_actions(world, *hot, cold, launches=20).handed_back


def test_a_loss_that_came_with_a_gain_is_dropped_though_both_beat_a_slow_calibration():
    world = World({"--slots": ["off"], "--quantize": ["off"], **IDLE}, noise=0.02)
    world.speed = lambda s: 1.25 ** (s["--slots"] == "on") * 0.85 ** (s["--quantize"] == "on")
    slowed = each_sample(lambda sample: sample._replace(done=1.5 * sample.done))
    world.fault = lambda _, trial: slowed if trial.order.purpose == "calibrate" else None
    speedups = {"--slots": 0.15, "--quantize": 0.35}
    campaign = run_with_actions(
        world, *(Action(key=key, value="on", category=key, speedup=speedups[key]) for key in speedups)
    )
    assert campaign.state.nodes[1].settings.keys() >= speedups.keys()
    assert campaign.handed_back.keys() & speedups.keys() == {"--slots"}


def test_a_closing_campaign_distils_what_each_value_did(earlier):
    kinds = {(lesson.key, lesson.value): lesson.kind for lesson in earlier.lessons}
    assert kinds["--batch", "32"] == "gain"
    assert kinds["--graphs", "on"] == "crash"
    assert kinds["--precision", "low"] == "harm"


def test_knowledge_leads_straight_to_the_gains_and_past_the_failures(earlier):
    campaign = Campaign(typical_world(), launches=20, seed=1, knowledge=[earlier])
    state = campaign.run(until=lambda state: len(state.trials) > 2).state
    assert state.nodes[1].settings.items() >= {"--batch": "32", "--fused": "on"}.items()
    assert not state.nodes[1].settings.keys() & {"--graphs", "--precision"}
    assert "--batch 32: gain" in " ".join(state.nodes[1].opened.brief.lessons)


def test_misleading_knowledge_is_outweighed(earlier):
    world = World(typical_world().knobs, lambda s: 0.7 ** (s["--batch"] != "8") * 1.4 ** (s["--graphs"] == "on"))
    assert simulate(world, 40, knowledge=[earlier]).handed_back.items() >= {"--graphs": "on"}.items()


def test_a_failure_that_was_only_inherited_is_tried_last(earlier):
    world = World(
        typical_world().knobs,
        lambda s: typical_world().speed(s | {"--precision": "full"}) * 1.4 ** (s["--graphs"] == "on"),
    )
    state = simulate(world, 40, knowledge=[earlier]).state
    assert "--graphs" not in state.nodes[1].settings
    assert state.nodes[state.result.node].settings["--graphs"] == "on"


def test_another_model_or_device_is_trusted_less_and_another_engine_not_at_all(earlier):
    here = Context(engine="vllm", model="a", family="llama", device="cuda", hardware="H100")
    others = [
        {},
        {"model": "b"},
        {"model": "b", "family": "qwen"},
        {"device": "rocm", "hardware": "MI300"},
        {"engine": "x"},
    ]
    similarities = [similarity(here, here.model_copy(update=other)) for other in others]
    assert similarities == sorted(set(similarities), reverse=True)
    assert (similarities[0], similarities[-1]) == (1, 0)
    assert recall(Campaign(typical_world()).state, [earlier.model_copy(update={"context": here})]).priors == ()


@pytest.mark.parametrize(("by_playbook", "seconds"), [(0, 120), (900, 900)])
def test_a_build_option_costs_a_rebuild_whoever_offers_it(by_playbook, seconds):
    campaign = Campaign(World({"--a": SWITCH}))
    actions = (
        Action(key="build:NATIVE", value="ON", category="instructions", prepare_seconds=by_playbook),
        Action(key="build:OPENMP", value="OFF", category="threads"),
        Action(key="--poll", value="0", category="threads"),
    )
    campaign.must("specialist", e.ActionsOffered(source="playbook", epoch=0, actions=actions))
    space = Space(campaign.state)
    assert [space.prepare_seconds(action.key, action.value) for action in actions] == [seconds, seconds, 0]
