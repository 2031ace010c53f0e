"""Services that are killed, doubled or frozen, and a broker that dies: in turn, in one campaign on three brokers."""

import signal

import pytest

from arbor_schemas import events as e
from tests.faults.campaign import under_way
from tests.faults.hosts import serving
from tests.support.deployment import Deployment
from tests.support.terminal import eventually

VOTERS = {"orchestrator": e.TrialOrdered, "critic": e.TrialReviewed}  # and what each says for every trial


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, nats_server):
    with serving(Deployment(tmp_path_factory.mktemp("cluster"), brokers=3)) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def campaign(fleet):
    with under_way(fleet, screens=6) as campaign:
        yield campaign


def test_a_killed_specialist_is_replaced(fleet, campaign):
    eventually(lambda: campaign.said(e.ActionsOffered))
    fleet.services["specialist"].kill()
    successor = fleet.serve("specialist")
    campaign.advance_to(lambda trial: trial.settings)
    assert [built.author for built in campaign.said(e.ChangeBuilt)] == [successor.name]


@pytest.fixture(scope="module")
def lost_seats(fleet, campaign):
    """The claims of both voters, from before they were killed and restarted."""
    seats = campaign.state.claims
    for role in VOTERS:
        fleet.services[role].kill()
        fleet.services[role].start()
    campaign.advance()
    return seats


@pytest.mark.parametrize("role", VOTERS)
def test_a_killed_voter_takes_its_seat_again_when_restarted(campaign, lost_seats, role):
    before, after = lost_seats[role], campaign.state.claims[role]
    assert after.author == before.author and after.process != before.process
    assert campaign.said(VOTERS[role])[-1].process == after.process


def test_a_killed_profiler_leaves_no_server_and_its_trial_is_run_again(fleet, campaign):
    trial, before, [server] = campaign.held(), campaign.state, campaign.servers()
    fleet.services["profiler"].kill()
    fleet.services["profiler"].start()
    eventually(lambda: server not in campaign.servers())
    assert campaign.advance().id == trial.id
    assert campaign.said(e.TrialFinished)[-1].process != before.claims[f"trial/{trial.id}"].process
    assert campaign.state.launches == before.launches + 2  # it again, and the next


def test_the_clusters_leader_is_killed(fleet, campaign):
    (leader := fleet.deployment.leader()).kill()
    campaign.advance()
    assert fleet.deployment.leader() is not leader


@pytest.fixture(scope="module")
def rivals(fleet, campaign):
    """By role: the voter in the seat, and a second one."""
    pairs = {role: (fleet.services[role], fleet.serve(role)) for role in VOTERS}
    for _, second in pairs.values():
        second.ready()
    campaign.advance()
    return pairs


@pytest.mark.parametrize("role", VOTERS)
def test_of_two_voters_at_once_only_the_seated_one_speaks(campaign, rivals, role):
    first, second = rivals[role]
    assert campaign.state.claims[role].author == campaign.said(VOTERS[role])[-1].author == first.name
    assert second.process.poll() is None and second.name not in campaign.ledger.members


@pytest.fixture(scope="module")
def thawed(campaign, rivals):
    """Both holders sleep through a trial's end and the loss of their seats, and wake with that still to read."""
    for first, _ in rivals.values():
        first.process.send_signal(signal.SIGSTOP)
    campaign.advance()
    position = campaign.ledger.position
    for first, _ in rivals.values():
        first.process.send_signal(signal.SIGCONT)
    campaign.advance()
    return position


@pytest.mark.parametrize("role", VOTERS)
def test_a_frozen_voter_is_replaced_and_has_no_say_when_it_wakes(campaign, rivals, thawed, role):
    first, second = rivals[role]
    seat = campaign.state.claims[role]
    assert seat.author == second.name and seat.position < thawed
    assert {said.author for said in campaign.said(VOTERS[role])[-2:]} == {second.name}
    assert first.process.poll() is None
