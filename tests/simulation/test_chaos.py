"""Campaigns under crashes, stalls and duplicates. `python -m tests.support.chaos SEED` prints the log of one."""

from dataclasses import replace

import pytest

from arbor_schemas.analysis import evidence
from arbor_schemas.protocol.fold import parse
from tests.support.chaos import FaultRates, Fleet, random_fleet
from tests.support.sim import typical_world
from tests.support.world import World, crash

BEST_SPEED = 1.4 * 1.2  # of the everyday world

# Events that must happen at most once for each node or trial, and the field that holds its number.
ONCE_ONLY = {"NodeOpened": "node", "TrialOrdered": "trial", "TrialFinished": "trial", "TrialReviewed": "trial"}


def handed_back(fleet):
    return fleet.state.nodes[fleet.state.result.node].settings


def true_speed(fleet):
    return fleet.world.true_speed(handed_back(fleet))


def once_only_events(fleet):
    valid = [entry for position, entry in enumerate(fleet.entries, 1) if position not in fleet.ledger.voids]
    envelopes = [envelope for envelope, _ in map(parse, valid) if envelope.type in ONCE_ONLY]
    return [(envelope.type, envelope.body[ONCE_ONLY[envelope.type]]) for envelope in envelopes]


@pytest.mark.parametrize("seed", range(40))
def test_a_campaign_ends_with_a_true_result_whatever_fails(seed):
    fleet = random_fleet(seed).run()
    state = fleet.state
    events = once_only_events(fleet)
    assert len(events) == len(set(events))
    assert state.launches <= state.spec.budget.launches
    for comparison in state.comparisons:
        assert all(new.devices == old.devices for new, old in evidence.pairs(state, comparison))
    assert state.result.node == 0 or true_speed(fleet) > 1
    assert handed_back(fleet).keys().isdisjoint({"--precision", "--graphs"})


def test_a_seed_gives_the_same_log_again():
    assert random_fleet(7).run().ledger.hashes == random_fleet(7).run().ledger.hashes


def test_injected_faults_leave_void_events_and_the_gain_is_still_found():
    faults = FaultRates(crash=0.01, stall=0.01, duplicate=0.2)
    fleet = Fleet(typical_world(), seed=0, profilers=3, replicas=2, faults=faults).run()
    assert {"repeat", "stale claim", "already claimed"} <= set(fleet.ledger.voids.values())
    assert true_speed(fleet) > 1


def test_four_profilers_find_the_same_gain_in_less_time():
    world = replace(typical_world(), noise=0.01)
    one = Fleet(world, seed=3, profilers=1, launches=30).run()
    four = Fleet(world, seed=3, profilers=4, launches=30).run()
    assert four.state.elapsed < one.state.elapsed / 2  # by the simulated clock
    assert true_speed(one) == true_speed(four) == pytest.approx(BEST_SPEED)
    assert len({trial.devices for trial in four.state.trials}) == 4


def small_gain():
    return World({"--fused": ["off", "on"]}, lambda settings: 1.08 ** (settings["--fused"] == "on"), noise=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_hosts_of_unequal_speed_do_not_hide_a_small_gain(seed):
    assert handed_back(Fleet(small_gain(), seed, profilers=4, host_deviation=0.05).run()) == {"--fused": "on"}


def test_hosts_that_leave_in_the_final_comparison_cost_only_their_pairs():
    def running_second_arms(state):
        final_arms = [trial for trial in state.pending if trial.order.purpose == "final"]
        return [trial for trial in final_arms if trial.devices and state.partner(trial)]

    fleet = Fleet(replace(small_gain(), noise=0.02), seed=1, profilers=8, launches=70)
    fleet.run(until=running_second_arms)
    for trial in running_second_arms(fleet.state):
        fleet.remove_host(trial.devices[0].removeprefix("cpu@"))
    assert handed_back(fleet.run()) == {"--fused": "on"}


@pytest.mark.parametrize("host", [0, 1])
@pytest.mark.parametrize(
    "line", ["CUDA error: uncorrectable ECC error", "CUDA error: an illegal memory access was encountered"]
)
def test_a_host_that_always_fails_is_left_out_and_no_change_is_blamed_for_it(host, line):
    fleet = Fleet(replace(typical_world(), noise=0.01), seed=host, profilers=4, launches=36)
    fleet.host_faults[f"host{host}"] = crash(line)
    fleet.run()
    assert true_speed(fleet) == pytest.approx(BEST_SPEED)
    assert 1 <= sum(trial.devices == (f"cpu@host{host}",) for trial in fleet.state.trials) <= 3
