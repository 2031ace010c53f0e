"""Campaigns under crashes, delays and repeats. `python -m tests.support.chaos SEED` prints the log of one."""

from dataclasses import replace

import pytest

from arbor_schemas.analysis import evidence
from arbor_schemas.protocol.fold import parse
from tests.support.chaos import Fleet, Weather, stormy
from tests.support.sim import everyday
from tests.support.world import World, crash

DECISIONS = {"NodeOpened": "node", "TrialOrdered": "trial", "TrialFinished": "trial", "TrialReviewed": "trial"}


@pytest.mark.parametrize("seed", range(200))
def test_a_campaign_ends_well_whatever_happens(seed):
    fleet = stormy(seed).run()
    state, voids = fleet.state, fleet.ledger.voids
    said = [parse(entry) for position, entry in enumerate(fleet.entries, 1) if position not in voids]
    made = [
        (envelope.type, envelope.body[DECISIONS[envelope.type]]) for envelope, _ in said if envelope.type in DECISIONS
    ]
    assert len(made) == len(set(made))
    assert state.launches <= state.spec.budget.launches

    for comparison in state.comparisons:
        assert all(new.devices == old.devices for new, old in evidence.pairs(state, comparison))
    handed_back = state.nodes[state.result.node].settings
    assert state.result.node == 0 or fleet.world.truth(handed_back) > 1
    assert handed_back.keys().isdisjoint({"--precision", "--graphs"})


def test_a_seed_gives_the_same_log_again():
    assert stormy(7).run().ledger.hashes == stormy(7).run().ledger.hashes


def test_the_weather_does_reach_the_log():
    weather = Weather(0.01, 0.01, 0.2)
    fleets = [Fleet(everyday(), seed, profilers=3, voters=2, weather=weather).run() for seed in range(5)]
    reasons = {reason for fleet in fleets for reason in fleet.ledger.voids.values()}
    assert {"repeat", "stale claim", "already claimed"} <= reasons
    assert all(fleet.state.result.node != 0 for fleet in fleets)


def test_four_profilers_find_the_same_in_less_time():
    world = replace(everyday(), noise=0.01)
    alone, together = (Fleet(world, 3, profilers=count).run().state for count in (1, 4))
    assert together.elapsed < alone.elapsed / 2  # by the simulated clock
    assert len({world.truth(state.nodes[state.result.node].settings) for state in (alone, together)}) == 1
    assert len({trial.devices for trial in together.trials}) == 4


def small_gain():
    return World({"--fused": ["off", "on"]}, lambda settings: 1.08 ** (settings["--fused"] == "on"), noise=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_uneven_hosts_do_not_hide_a_small_gain(seed):
    assert Fleet(small_gain(), seed, profilers=4, unevenness=0.05).run().state.result.node != 0


def test_hosts_that_leave_in_the_final_comparison_cost_only_their_pairs():
    def second_arms(state):
        return [t for t in state.pending if t.order.purpose == "final" and state.partner(t) and t.devices]

    fleet = Fleet(replace(small_gain(), noise=0.02), 1, profilers=8, launches=70)
    fleet.run(until=second_arms)
    for trial in second_arms(fleet.state):
        fleet.lose(trial.devices[0].removeprefix("cpu@"))
    assert fleet.run().state.result.node != 0


@pytest.mark.parametrize("host", range(4))
@pytest.mark.parametrize(
    "line", ["CUDA error: uncorrectable ECC error", "CUDA error: an illegal memory access was encountered"]
)
def test_a_host_that_always_fails_is_left_out_and_no_change_is_blamed_for_it(host, line):
    fleet = Fleet(world := replace(everyday(), noise=0.01), host, profilers=4, launches=50)
    fleet.ailments[f"host{host}"] = crash(line)
    state = fleet.run().state
    assert world.truth(state.nodes[state.result.node].settings) == pytest.approx(1.68)
    assert sum(trial.devices == (f"cpu@host{host}",) for trial in state.trials) <= 3
