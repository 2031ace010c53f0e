"""Wrong clocks, junk, forgeries and a missing Critic: in turn, while two campaigns share one profiler."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from arbor_cli.deployment.fleet import load
from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.broker.streams import IMPORTED_API, LOG, OWN_API
from arbor_eventstore.broker.wire import Wire
from arbor_eventstore.log import SIGNATURE
from arbor_schemas import events as e
from arbor_schemas.measurements import Measurement
from arbor_schemas.members import sign
from arbor_schemas.protocol.author import Author
from arbor_schemas.protocol.fold import Ledger
from arbor_schemas.protocol.signing import MAX_EVENT_BYTES, subject
from tests.faults.campaign import SECONDS, Campaign
from tests.faults.hosts import serving
from tests.faults.machine import Clock
from tests.support.deployment import Deployment
from tests.support.terminal import eventually

SKEWS = (5, -5)  # hours, and so far more than the budget


@pytest.fixture(scope="module")
def orchestrators_clock(tmp_path_factory):
    return Clock(tmp_path_factory.mktemp("clock") / "skew", SKEWS[0])


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, nats_server, orchestrators_clock):
    with serving(Deployment(tmp_path_factory.mktemp("fleet")), orchestrator=orchestrators_clock.env) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def campaigns(fleet, tmp_path_factory):
    """By the skew of its operator's clock. The first waits at its gate; the other runs whenever the device is free."""
    hosts = [fleet.host("operator", **Clock(tmp_path_factory.mktemp("clock") / "skew", hours).env) for hours in SKEWS]
    campaign, neighbour = (Campaign(host, fleet.follower, screens=6) for host in hosts)
    eventually(lambda: campaign.state and neighbour.state)
    neighbour.open_gate()
    campaign.held()
    yield dict(zip(SKEWS, (campaign, neighbour), strict=True))
    campaign.open_gate()
    with ThreadPoolExecutor() as pool:
        list(pool.map(Campaign.finish, (campaign, neighbour)))


@pytest.fixture
def campaign(campaigns):
    return campaigns[SKEWS[0]]


def test_a_campaign_that_no_profiler_can_serve_says_so(fleet):
    campaign = Campaign(fleet.host("operator"), fleet.follower, hardware="H100")
    eventually(lambda: campaign.state.profilers and {"orchestrator", "critic"} <= set(campaign.state.claims))
    waiting = campaign.status()["waiting_for"]
    assert "a profiler with H100" in waiting and f"{fleet.services['profiler'].name}: serve.hardware" in waiting
    assert campaign.state.launches == 0  # it goes on waiting, in nobody's way


@pytest.mark.parametrize("hours", SKEWS)
def test_an_orchestrators_wrong_clock_neither_ends_nor_stretches_the_budget(
    fleet, campaign, orchestrators_clock, hours
):
    orchestrators_clock.skew(hours)
    campaign.advance()
    stamp = datetime.fromisoformat(fleet.services["orchestrator"].logged("said")[-1]["timestamp"])
    assert round((stamp.timestamp() - time.time()) / 3600) == hours
    assert 0 < campaign.held().order.seconds < SECONDS and not campaign.said(e.TrialCancelled)


@pytest.mark.parametrize("hours", SKEWS)
def test_an_operators_wrong_clock_does_not_change_the_time_spent(campaigns, hours):
    campaign = campaigns[hours]
    now = subprocess.check_output([sys.executable, "-c", "import time; print(time.time())"], env=campaign.host.env)
    assert round((float(now) - time.time()) / 3600) == hours
    before = time.time()
    seconds = campaign.status()["seconds"]
    started = campaign.state.started_at
    assert before - started - 1 < seconds < time.time() - started + 1


def test_two_campaigns_take_turns_on_one_device(campaigns):
    campaign, neighbour = campaigns.values()
    while not neighbour.state.pending:  # its survey needs the processor too
        campaign.advance()
    waiting = neighbour.state.pending[0]
    assert campaign.held() and not neighbour.servers()
    campaign.advance()
    assert eventually(lambda: neighbour.state.trials[waiting.id].measurement).runs
    assert not campaign.overlapped and not neighbour.overlapped


async def verdict(campaign, credentials, where, data, signature):
    """Store a message as it is. Returns why it is void, if it is."""
    before = len(campaign.entries)
    async with Connection(credentials) as connection:
        await connection.store(where, data, {SIGNATURE: signature})
    positions = eventually(lambda: [n for n, x in enumerate(campaign.entries, 1) if n > before and x.data == data])
    return campaign.ledger.voids.get(positions[0])


def written(campaign, credentials, event, **fields):
    """Properly signed, with these fields in its envelope."""
    identity = credentials.identity
    envelope = json.loads(Author(identity, "test").write(campaign.ledger, event).data) | fields
    data = json.dumps(envelope).encode()
    return subject(envelope["campaign"], identity.certificate.role, envelope["type"]), data, sign(identity.secret, data)


@pytest.fixture
def operator(fleet):
    return load(fleet.deployment.enroll("operator"))


@pytest.mark.parametrize("data", [b"", b"\xff\x00", b"[" * 5000], ids=["empty", "binary", "nested"])
async def test_junk_is_void(campaign, operator, data):
    where = subject(campaign.state.id, "operator", "StopRequested")
    assert await verdict(campaign, operator, where, data, "junk") == "unparsable"


async def test_an_oversized_event_is_void(campaign, operator):
    message = written(campaign, operator, e.StopRequested(now=True), padding="x" * MAX_EVENT_BYTES)
    assert await verdict(campaign, operator, *message) == "oversized"


async def test_a_repeated_event_is_void(campaign, orchestrator):
    order = [entry for entry in campaign.entries if entry.subject.endswith("TrialOrdered")][-1]
    assert await verdict(campaign, orchestrator, order.subject, order.data, order.signature) == "repeat"


async def test_an_event_of_an_unknown_type_is_void(campaign, operator):
    message = written(campaign, operator, e.StopRequested(), type="BudgetExtended")
    assert await verdict(campaign, operator, *message) == "unknown event type"


async def test_an_event_with_unknown_fields_counts(campaign, fleet):
    profiler = load(fleet.deployment.enroll("profiler"))
    message = written(campaign, profiler, e.DevicesOffered(), body={"obstacle": "newer", "racks": 2}, trace="abc")
    assert await verdict(campaign, profiler, *message) is None
    assert campaign.said(e.DevicesOffered)[-1].author == profiler.identity.certificate.name


async def test_the_services_stay_out_of_a_campaign_of_a_later_protocol(campaign, fleet, operator):
    started = campaign.state.started.model_copy(update={"protocol": e.PROTOCOL + 1})
    where, data, signature = Author(operator.identity, "test").write(Ledger("later"), started)
    async with Connection(operator) as connection:
        await connection.store(where, data, {SIGNATURE: signature})
    campaign.advance()  # so they have read past it
    later = fleet.follower.log.ledgers["later"]
    assert later.position == 1 and later.voids[1] == f"needs protocol {e.PROTOCOL + 1}"


@pytest.fixture
def orchestrator(fleet):
    """The credentials of the one in the seat."""
    return load(fleet.deployment.root / f"{fleet.services['orchestrator'].name}.json")


async def refused(credentials, where, data, headers=None):
    errors, wire = [], Wire(credentials)

    async def note(error):
        errors.append(str(error).lower())

    await wire.dial(error_cb=note)
    await wire.publish(where, data, reply=wire.new_inbox(), headers=headers)
    await wire.flush()
    await wire.flush()  # the first one's ping can overtake the message
    await wire.close()
    return any("permissions violation" in error and where.lower() in error for error in errors)


async def forge(campaign, orchestrator, event):
    """Under the Orchestrator's own subject the fold voids it; under the other role's the broker refuses it."""
    where, data, signature = written(campaign, orchestrator, event)
    assert await refused(orchestrator, where.replace("orchestrator", event.roles[0]), data, {SIGNATURE: signature})
    reason = await verdict(campaign, orchestrator, where, data, signature)
    assert reason == f"the orchestrator may not say {type(event).__name__}"


async def test_an_orchestrator_cannot_publish_a_measurement(campaign, orchestrator):
    trial = campaign.held()
    await forge(campaign, orchestrator, e.TrialFinished(trial=trial.id, measurement=Measurement()))
    assert not campaign.state.trials[trial.id].measurement


@pytest.mark.parametrize(
    "call, request_",
    [("DELETE", {}), ("PURGE", {"keep": 1}), ("MSG.DELETE", {"seq": 1}), ("UPDATE", {"name": LOG, "max_msgs": 1})],
)
async def test_an_orchestrator_cannot_delete_or_truncate_the_stream(fleet, campaign, orchestrator, call, request_):
    for api in OWN_API, IMPORTED_API:
        assert await refused(orchestrator, f"{api}.STREAM.{call}.{LOG}", json.dumps(request_).encode())
    async with fleet.deployment.owner() as owner:
        stream = (await owner.client.jetstream().stream_info(LOG)).state
    assert stream.first_seq == 1 and stream.messages == stream.last_seq


@pytest.fixture(scope="module")
def unanswered(fleet, campaigns):
    """The proposal of a keep, which the Critic did not live to see. The voters are let on in turns until it comes."""
    campaign, (orchestrator, critic) = campaigns[SKEWS[0]], (fleet.services[r] for r in ("orchestrator", "critic"))
    campaign.advance_to(lambda trial: trial.order.purpose == "confirm")
    while not campaign.state.open_proposal:
        critic.process.send_signal(signal.SIGCONT)
        trial = campaign.held()
        orchestrator.process.send_signal(signal.SIGSTOP)
        campaign.release()
        eventually(lambda trial=trial: campaign.state.trials[trial.id].review)
        critic.process.send_signal(signal.SIGSTOP)
        orchestrator.process.send_signal(signal.SIGCONT)
        eventually(lambda: campaign.state.open_proposal or campaign.state.pending)
    critic.kill()
    yield campaign.state.open_proposal.event
    if fleet.services["critic"] is critic:
        fleet.serve("critic")


async def test_an_orchestrator_cannot_vote_as_the_critic(campaign, orchestrator, unanswered):
    await forge(campaign, orchestrator, e.ProposalApproved(proposal=unanswered.proposal, trials=unanswered.trials))
    assert campaign.state.open_proposal and not campaign.state.keeps


def test_nothing_is_kept_while_the_critic_stays_away_and_status_says_why(fleet, campaign, unanswered):
    status = campaign.status()
    assert status["waiting_for"] == "the Critic, which is away (nothing can be kept without it)"
    assert status["counts"]["kept"] == 0
    critic = fleet.serve("critic")
    eventually(lambda: campaign.state.keeps)
    assert [approval.author for approval in campaign.said(e.ProposalApproved)] == [critic.name]
