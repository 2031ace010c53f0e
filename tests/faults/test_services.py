"""Services that are killed, doubled or frozen, and a broker that dies, in a cluster of three brokers."""

import signal

import pytest

from arbor_schemas import events as e
from tests.faults.campaign import Campaign
from tests.faults.hosts import running_fleet
from tests.faults.invariants import Invariants
from tests.faults.scenario import Scenario, record
from tests.support.deployment import Deployment
from tests.support.terminal import eventually

pytestmark = pytest.mark.timeout(600)  # the first test waits for the whole scenario

VOTERS = {"orchestrator": e.TrialOrdered, "critic": e.TrialReviewed}  # and the event that each writes for every trial


@pytest.fixture(scope="module")
def scenario(tmp_path_factory, nats_server):
    steps = [kill_specialist, restart_voters, restart_profiler, kill_leader, double_voters, freeze_voters, finish]
    with running_fleet(Deployment(tmp_path_factory.mktemp("cluster"), brokers=3)) as fleet:
        campaign = Campaign(fleet.new_host("operator"), fleet.follower, spare_screens=3)
        campaign.held_trial()
        return Scenario(steps, fleet, campaign)


def kill_specialist(fleet, campaign):
    eventually(lambda: campaign.state.offers)
    fleet.latest("specialist").kill()
    successor = fleet.serve("specialist")
    campaign.advance_to(lambda trial: trial.settings)
    return record(successor=successor.name, after=campaign.snapshot())


def test_a_killed_specialist_is_replaced(scenario):
    seen = scenario[kill_specialist]
    assert [built.author for built in seen.after.events(e.ChangeBuilt)] == [seen.successor]


def restart_voters(fleet, campaign):
    before = campaign.snapshot()
    for role in VOTERS:
        fleet.latest(role).restart()
    campaign.advance()
    return record(before=before, after=campaign.snapshot())


@pytest.mark.parametrize("role", VOTERS)
def test_a_killed_voter_takes_its_seat_again_when_restarted(scenario, role):
    seen = scenario[restart_voters]
    old_seat = seen.before.state.claims[role]
    new_seat = seen.after.state.claims[role]
    assert new_seat.author == old_seat.author
    assert new_seat.process != old_seat.process
    assert seen.after.events(VOTERS[role])[-1].process == new_seat.process


def restart_profiler(fleet, campaign):
    interrupted = campaign.held_trial()
    before = campaign.snapshot()
    [server] = campaign.gate.servers()
    fleet.latest("profiler").restart()
    eventually(lambda: server not in campaign.gate.servers())
    next_run = campaign.advance()
    return record(interrupted=interrupted, next_run=next_run, before=before, after=campaign.snapshot())


def test_a_killed_profiler_leaves_no_server_and_its_trial_is_run_again(scenario):
    seen = scenario[restart_profiler]
    assert seen.next_run.id == seen.interrupted.id
    old_claim = seen.before.state.claims[f"trial/{seen.interrupted.id}"]
    assert seen.after.events(e.TrialFinished)[-1].process != old_claim.process
    assert seen.after.state.launches == seen.before.state.launches + 2  # that trial again, and the next


def kill_leader(fleet, campaign):
    leader = fleet.deployment.leader()
    leader.kill()
    trial = campaign.advance()
    return record(trial=trial, old_leader=leader.name, new_leader=fleet.deployment.leader().name)


def test_the_campaign_goes_on_when_the_clusters_leader_is_killed(scenario):
    seen = scenario[kill_leader]
    assert seen.new_leader != seen.old_leader
    assert seen.trial.measurement.runs


def observe_voters(fleet):
    """By role: the names of the first and the second voter, and whether both are running."""
    voters = {}
    for role in VOTERS:
        first, second = fleet.services[role]
        both_running = first.is_running() and second.is_running()
        voters[role] = record(first=first.name, second=second.name, both_running=both_running)
    return record(**voters)


def double_voters(fleet, campaign):
    standbys = [fleet.serve(role) for role in VOTERS]
    for standby in standbys:
        standby.wait_until_serving()
    campaign.advance()
    return record(voters=observe_voters(fleet), after=campaign.snapshot())


@pytest.mark.parametrize("role", VOTERS)
def test_of_two_voters_at_once_only_the_seated_one_writes(scenario, role):
    seen = scenario[double_voters]
    voters = getattr(seen.voters, role)
    assert voters.both_running
    assert seen.after.state.claims[role].author == voters.first
    assert seen.after.events(VOTERS[role])[-1].author == voters.first
    assert voters.second not in seen.after.ledger.members


def freeze_voters(fleet, campaign):
    """The seated voters sleep through a trial's end and the loss of their seats, and wake with that still to read."""
    seated = [fleet.services[role][0] for role in VOTERS]
    for voter in seated:
        voter.process.send_signal(signal.SIGSTOP)
    campaign.advance()
    on_waking = campaign.snapshot()
    for voter in seated:
        voter.process.send_signal(signal.SIGCONT)
    campaign.advance()
    return record(voters=observe_voters(fleet), on_waking=on_waking, after=campaign.snapshot())


@pytest.mark.parametrize("role", VOTERS)
def test_a_frozen_voter_is_replaced_and_has_no_say_when_it_wakes(scenario, role):
    seen = scenario[freeze_voters]
    voters = getattr(seen.voters, role)
    assert voters.both_running
    seat = seen.on_waking.state.claims[role]
    assert seat.author == voters.second
    assert seen.after.state.claims[role] == seat
    assert {envelope.author for envelope in seen.after.events(VOTERS[role])[-2:]} == {voters.second}


def finish(fleet, campaign):
    return campaign.finish()


class TestAfterTheFaults(Invariants):
    @pytest.fixture
    def ending(self, scenario):
        return scenario[finish]
