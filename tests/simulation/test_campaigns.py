"""Whole campaigns through the real deciders, under a simulated clock."""

import pytest

from arbor_orchestrator.turn import Turn
from arbor_schemas import events as e
from arbor_schemas.analysis import evidence
from arbor_schemas.spec import Budget, Goal
from benchmarks import verdicts
from tests.support.script import add_node, compare, launch
from tests.support.sim import Campaign, simulate, typical_world
from tests.support.world import World, accuracy_loss, crash, with_fields


@pytest.fixture(scope="module")
def finished():
    """A finished campaign, for the tests that only read one."""
    return simulate()


def test_real_gains_are_kept_beside_a_cheat_and_a_crash(finished):
    assert finished.handed_back.items() >= {"--batch": "32", "--fused": "on"}.items()
    assert not finished.handed_back.keys() & {"--precision", "--graphs"}
    assert {node.outcome for node in finished.state.nodes} == {"baseline", "kept", "reverted", "crashed"}
    assert finished.state.result.gain.low > 1.3


@pytest.mark.parametrize("launches", [1, 2, 3, 7, 12])
def test_no_more_launches_are_ordered_than_the_budget_allows(launches):
    state = simulate(launches=launches).state
    assert len(state.trials) <= launches
    assert state.result.stop_reason in ("launches", "converged")


@pytest.mark.parametrize(("minutes", "proves_gain"), [(0.5, False), (1.5, False), (8, False), (20, True)])
def test_a_campaign_ends_within_its_time_budget(minutes, proves_gain):
    world = typical_world()
    world.options["budget"] = Budget(time=60 * minutes, launches=999)
    state = simulate(world).state
    assert state.elapsed <= 60 * minutes
    assert state.result.stop_reason == "time"
    assert (state.result.node != 0) == proves_gain


def slow_original(seconds, knobs=None, factor=lambda _: 1, fault=lambda *_: None):
    """Its launches take 100 s, and those with --native a fifteenth of that."""

    def speed(settings):
        return (15 if settings["--native"] == "on" else 1) * factor(settings)

    def timed(settings, trial):
        set_duration = with_fields(seconds=100 / speed(settings))
        other_fault = fault(settings, trial)
        return lambda measurement: set_duration(other_fault(measurement) if other_fault else measurement)

    return World({"--native": ["off", "on"], **(knobs or {})}, speed, timed, options={"budget": Budget(time=seconds)})


def run_with_first_screen(change, world):
    campaign = Campaign(world).run(lambda state: len(evidence.calibrations(state)) == 2)
    launch(campaign, add_node(campaign, change))
    return campaign.run()


def test_a_large_gain_is_proved_in_less_time_than_eleven_launches_of_the_original():
    state = simulate(slow_original(seconds=1000)).state
    assert state.result.node != 0
    assert state.result.gain.low > 5
    assert state.elapsed <= 1000


def test_a_large_gain_is_kept_before_a_borderline_change_can_cost_it():
    def borderline_accuracy(settings, trial):
        """One launch in three is just within the limit on KL, and the others are just beyond it."""
        if settings["--lossy"] == "off":
            return None
        return accuracy_loss(0.0097 if trial.id % 3 == 0 else 0.0103, differed=2)

    knobs = {"--lossy": ["off", "on"], **{f"--idle{n}": list("abc") for n in range(8)}}
    world = slow_original(1200, knobs, lambda s: 1.2 if s["--lossy"] == "on" else 1, borderline_accuracy)
    campaign = run_with_first_screen({"--native": "on"}, world)
    assert campaign.handed_back["--native"] == "on"
    assert campaign.state.result.gain.low > 5
    assert 1 <= sum(trial.verdict == "harmful" for trial in campaign.state.trials) <= 5


def noisy():
    """Its gain takes several pairs to prove."""
    return World({"--fused": ["off", "on"]}, lambda s: 1.25 ** (s["--fused"] == "on"), noise=0.08)


def test_a_final_pair_is_not_begun_without_time_for_both_arms():
    world = noisy()
    world.options["budget"] = Budget(time=7200, launches=999)
    campaign = Campaign(world).run(lambda s: sum(t.order.purpose == "final" and t.is_evidence for t in s.trials) == 4)
    assert campaign.state.comparisons[-1].pairs > 2
    campaign.now += Turn(campaign.state, campaign.now).seconds_left - 1.5 * world.launch_seconds
    state = campaign.run().state
    assert len(state.comparisons[-1].trials) == 4
    assert state.result.gain


def test_an_original_that_cannot_start_fails_the_campaign_at_once():
    state = simulate(World({}, fault=lambda *_: crash("error: no such model"))).state
    assert (state.result.stop_reason, state.launches) == ("failed", 1)
    assert "no such model" in state.result.message


def test_with_nothing_to_try_the_original_comes_back():
    state = simulate(World({})).state
    assert (state.result.node, state.result.gain, state.result.stop_reason) == (0, None, "converged")


def test_a_frozen_setting_is_never_tried():
    world = typical_world()
    world.options["goal"] = Goal(frozen=("--batch",))
    tried = {key for trial in simulate(world, launches=16).state.trials for key in trial.settings}
    assert tried == world.knobs.keys() - {"--batch"}


def has_screened_best_batch(state):
    return any(trial.verdict == "sound" and trial.settings.get("--batch") == "32" for trial in state.trials)


def test_a_stop_proves_and_hands_back_the_best_so_far():
    campaign = Campaign(typical_world(), launches=80).run(until=has_screened_best_batch)
    screens = len(campaign.state.trials)
    campaign.must("operator", e.StopRequested())
    state = campaign.run().state
    assert (state.result.stop_reason, campaign.handed_back["--batch"]) == ("stopped", "32")
    assert {trial.order.purpose for trial in state.trials[screens:]} == {"confirm", "final"}


def test_a_stop_now_launches_nothing_more_and_claims_nothing():
    campaign = Campaign(typical_world(), launches=80).run(until=has_screened_best_batch)
    launches = campaign.state.launches
    campaign.must("operator", e.StopRequested(now=True))
    state = campaign.run().state
    assert (state.result.node, state.result.gain, state.launches) == (0, None, launches)


def test_a_gain_that_vanishes_by_the_final_comparison_is_not_handed_back():
    world = typical_world()
    campaign = Campaign(world, launches=12).run(
        until=lambda state: any(c.purpose == "final" for c in state.comparisons)
    )
    world.speed = lambda settings: 1
    result = campaign.run().state.result
    assert result.node == 0
    assert result.gain.low < 1 < result.gain.high


def test_the_arms_of_a_pair_share_fresh_prompts_and_take_turns():
    state = simulate(noisy()).state
    orders = [state.trials[number].order for number in state.comparisons[-1].trials]
    assert [order.node == 0 for order in orders[:4]] == [False, True, True, False]
    assert [order.seed for order in orders[::2]] == [order.seed for order in orders[1::2]]
    seeds = [trial.order.seed for trial in state.trials]
    assert all(seeds.count(order.seed) == 2 for order in orders)


def test_the_critic_refuses_a_gain_that_the_samples_do_not_give():
    campaign = Campaign(World({})).run(until=lambda state: state.reference)
    campaign.must("orchestrator", compare(campaign, add_node(campaign, {"--a": "1"})))
    campaign.critic()
    assert (campaign.state.proposals[0].status, campaign.state.baseline) == ("refused", 0)


def test_every_choice_records_its_terms(finished):
    state = finished.state
    screened = {trial.order.node for trial in state.trials if trial.order.purpose == "screen"}
    for node in (state.nodes[number] for number in screened):
        [score] = node.opened.scores
        assert set(score.action.split(", ")) == set(node.title.split(", "))
    first = state.nodes[1].opened
    assert first.scores[0].h >= max(rival.h for rival in first.rivals) / 2


def test_an_original_that_never_gets_ready_fails_the_campaign():
    state = simulate(World({}, fault=lambda *_: crash("still loading", kind="budget"))).state
    assert (state.result.stop_reason, state.launches) == ("failed", 1)


def test_no_gain_is_claimed_over_an_original_that_scores_nothing():
    world = typical_world()
    world.options["goal"] = Goal(metric="goodput", limits={"e2e_p95": 0.5})
    result = simulate(world).state.result
    assert (result.stop_reason, result.gain) == ("failed", None)


def test_a_misspelt_frozen_flag_is_pointed_out():
    world = typical_world()
    world.options["goal"] = Goal(frozen=("--bacth",))
    assert "did you mean --batch?" in Campaign(world).run(until=lambda s: s.offers).state.offers[0].notes[0]


@pytest.mark.parametrize("noise", [0.005, 0.05])
@pytest.mark.parametrize("seed", range(2))
def test_knobs_that_do_nothing_are_not_handed_back(noise, seed):
    assert not verdicts.is_false_positive(noise, 16, seed)
