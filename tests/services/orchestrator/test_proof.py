"""How many launches it takes to prove a gain."""

import math

import pytest

from arbor_orchestrator.proof import planning
from arbor_orchestrator.proof.comparisons import open_comparison
from arbor_orchestrator.search.surrogate import Surrogate
from arbor_orchestrator.turn import Turn
from arbor_schemas import events as e
from arbor_schemas.analysis import evidence
from arbor_schemas.spec import Budget, Workload
from arbor_schemas.state import ROOT
from tests.support.script import add_node, launch
from tests.support.sim import Campaign, simulate
from tests.support.world import World, hang, with_fields


def one_gain(gain, noise, **fields):
    return World({"--fused": ["off", "on"]}, lambda s: gain ** (s["--fused"] == "on"), noise=noise, **fields)


@pytest.mark.parametrize("seed", range(3))
def test_seven_launches_prove_a_clear_gain_on_a_quiet_host(seed):
    state = simulate(one_gain(1.2, 0.005), 7, seed).state
    assert [t.order.purpose for t in state.trials] == ["calibrate"] * 2 + ["screen"] + ["confirm"] * 2 + ["final"] * 2
    assert state.result.gain.low > 1.1


@pytest.mark.parametrize("seed", range(3))
def test_sixteen_launches_prove_a_modest_gain_on_a_noisier_host(seed):
    assert simulate(one_gain(1.13, 0.02), 16, seed).handed_back == {"--fused": "on"}


def test_a_noisier_host_gets_more_pairs():
    def pairs(noise):
        campaigns = (simulate(one_gain(1.2, noise), 40, seed) for seed in range(3))
        return sum(comparison.pairs for campaign in campaigns for comparison in campaign.state.comparisons)

    assert pairs(0.005) == 3 * 2  # one pair in each comparison of each campaign
    assert pairs(0.08) > 3 * 3


def test_a_slow_original_gets_a_lighter_load_in_whole_waves_and_both_arms_get_the_same():
    options = {"workload": Workload(concurrency=4, requests=400, output_tokens=(256, 256)), "budget": Budget(time=3600)}
    state = simulate(one_gain(1.5, 0.01, options=options)).state
    requests = evidence.reduced_request_count(state)
    assert requests < 400
    assert requests % 4 == 0
    assert {len(trial.measurement.runs[0].samples) for trial in state.trials} == {requests}
    assert state.result.gain.low > 1


def test_a_large_gain_is_planned_for_at_its_true_size():
    """Most launches are fast, so warping lifts the original far up."""
    knobs = {"--fused": ["off", "on"], "--colour": ["red", "green", "blue"], "--shape": ["round", "square"]}
    state = simulate(World(knobs, lambda s: 3 ** (s["--fused"] == "on"), noise=0.01), 14).state
    assert Surrogate(state).estimate({"--fused": "on"}).over_original == pytest.approx(math.log(3), abs=0.1)


def calibrated(campaign):
    campaign.run(until=lambda state: len(evidence.calibrations(state)) > 1)
    return campaign.run(until=lambda state: not state.pending)


def stopped_in_a_long_confirmation(gain, seed):
    campaign = calibrated(Campaign(one_gain(gain, 0.03), 80, seed))
    begin_confirming(campaign, {"--fused": "on"}, pairs=16)
    campaign.must("operator", e.StopRequested())
    return campaign.run()


@pytest.mark.parametrize("seed", range(3))
def test_a_stop_cuts_short_a_confirmation_that_is_going_nowhere(seed):
    campaign = stopped_in_a_long_confirmation(0.99, seed)
    assert campaign.handed_back == {}
    assert sum(trial.order.purpose == "confirm" for trial in campaign.state.trials) <= 16


def test_a_stop_never_brings_a_keep_forward():
    campaign = stopped_in_a_long_confirmation(1.2, 0)
    assert campaign.handed_back == {"--fused": "on"}
    assert len(campaign.state.comparisons[0].trials) == 32


def stopped_with_the_best_node_closed():
    """So its confirmation needs a new node, which a specialist must build."""
    campaign = Campaign(one_gain(1.5, 0.01)).run(until=lambda state: len(evidence.calibrations(state)) > 1)
    campaign.run(until=lambda state: not state.pending)
    node = add_node(campaign, {"--fused": "on"})
    launch(campaign, node)
    campaign.must("orchestrator", e.NodeClosed(node=node, outcome="reverted", reason="not confirmed"))
    campaign.must("operator", e.StopRequested())
    return campaign


def test_after_a_stop_a_new_node_waits_for_its_specialist():
    campaign = stopped_with_the_best_node_closed()
    for _ in range(10):
        campaign.orchestrator()
    assert len(campaign.state.nodes) == 3
    assert campaign.run().handed_back == {"--fused": "on"}


def test_a_stop_ends_a_campaign_whose_specialist_is_gone():
    campaign = stopped_with_the_best_node_closed()
    campaign.specialist = lambda: False
    state = campaign.run().state
    assert (len(state.nodes), state.result.stop_reason) == (3, "stopped")


def with_a_keep(noise):
    """A large gain has been kept, and a second setting does nothing. Launches take a minute."""
    world = World({"--fused": ["off", "on"], "--colour": ["red", "blue"]}, noise=noise)
    world.speed = lambda settings: 3 ** (settings["--fused"] == "on")
    world.options = {"budget": Budget(time=3600, launches=80)}
    campaign = calibrated(Campaign(world))
    begin_confirming(campaign, {"--fused": "on"}, pairs=2)
    return campaign.run(until=lambda state: state.baseline != ROOT)


def begin_confirming(campaign, settings, pairs):
    node = add_node(campaign, settings)
    launch(campaign, node)
    campaign.must("orchestrator", open_comparison(campaign.state, "confirm", node, pairs))


@pytest.mark.parametrize("slowdown", [1.5, 2, 2.5, 3])
def test_a_confirmation_that_overruns_leaves_time_to_prove_what_was_kept(slowdown):
    campaign = with_a_keep(noise=0.05)
    begin_confirming(campaign, {"--fused": "on", "--colour": "blue"}, pairs=20)
    slowly = with_fields(seconds=60 * slowdown)
    campaign.world.fault = lambda settings, trial: slowly if trial.order.purpose == "confirm" else None
    assert campaign.run().state.result.gain.low > 2


def leave(campaign, minutes):
    campaign.now += Turn(campaign.state, campaign.now).seconds_left - 60 * minutes


@pytest.mark.parametrize("minutes", [6.1, 7, 9])
@pytest.mark.parametrize("fault", [hang(), with_fields()], ids=["hangs", "is slow"])
def test_a_launch_that_takes_all_its_time_leaves_time_to_prove_what_was_kept(minutes, fault):
    campaign = with_a_keep(noise=0.02)
    begin_confirming(campaign, {"--fused": "on", "--colour": "blue"}, pairs=1)
    leave(campaign, minutes)

    def until_timeout(settings, trial):
        if trial.order.purpose == "confirm" and settings["--colour"] == "blue":
            return lambda measurement: with_fields(seconds=trial.order.seconds)(fault(measurement))
        return None

    campaign.world.fault = until_timeout
    assert campaign.run().state.result.gain.low > 2


@pytest.mark.parametrize("minutes", [6.1, 8.1, 8.5, 12.5, 20.1])
def test_a_confirmation_that_is_on_time_gets_all_the_pairs_that_were_planned(minutes):
    campaign = with_a_keep(noise=0.05)
    settings = {"--fused": "on", "--colour": "blue"}
    leave(campaign, minutes + 1)  # its screen takes one
    node = add_node(campaign, settings)
    launch(campaign, node)
    estimate = planning.GainEstimate(settings, over_baseline=0.1, over_original=1.2, deviation=0.02, noise=0.05)
    pairs = planning.patch_design(Turn(campaign.state, campaign.now), estimate).confirmation_pairs
    campaign.must("orchestrator", open_comparison(campaign.state, "confirm", node, pairs))
    state = campaign.run().state
    assert len(evidence.pairs(state, state.comparisons[1])) == pairs


@pytest.mark.parametrize("noise", [0.005, 0.1])
def test_a_keep_with_no_time_for_its_final_comparison_ends_in_the_original(noise):
    campaign = with_a_keep(noise)
    leave(campaign, minutes=0.5)
    assert campaign.run().handed_back == {}
    assert "ended before the kept changes could be compared" in campaign.state.result.message
