"""Wrong clocks, junk, forgeries and a missing Critic, while two campaigns share one profiler."""

import asyncio
import json
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import datetime
from types import MappingProxyType

import pytest

from arbor_eventstore.broker.streams import IMPORTED_API, LOG, OWN_API
from arbor_schemas import events as e
from arbor_schemas.measurements import Measurement
from arbor_schemas.protocol.fold import Ledger
from arbor_schemas.protocol.signing import MAX_EVENT_BYTES, subject
from tests.faults.campaign import BUDGET_SECONDS, Campaign
from tests.faults.hosts import Fleet, running_fleet
from tests.faults.invariants import Invariants
from tests.faults.machine import Clock
from tests.faults.messages import Message, broker_refuses, signed_message, store, void_reason
from tests.faults.scenario import Scenario, record
from tests.support.deployment import Deployment
from tests.support.junk import store_junk
from tests.support.terminal import eventually

pytestmark = pytest.mark.timeout(600)  # the first test waits for the whole scenario

AHEAD, BEHIND = 5, -5  # hours by which a clock is wrong: far more than the budget
STREAM_CALLS = {
    "DELETE": {},
    "PURGE": {"keep": 1},
    "MSG.DELETE": {"seq": 1},
    "UPDATE": {"name": LOG, "max_msgs": 1},
}


@dataclass(frozen=True)
class Site:
    fleet: Fleet
    orchestrator_clock: Clock
    neighbour: Campaign  # its gate is open, so it runs whenever the device is free


@pytest.fixture(scope="module")
def scenario(tmp_path_factory, nats_server):
    steps = [
        # The slow steps come first, while a calibration is held, because that never counts as hung.
        read_status_by_wrong_clocks,
        store_bad_events,
        store_event_with_unknown_fields,
        forge_measurement,
        try_to_truncate_stream,
        share_device,
        store_malformed_frames,
        skew_orchestrator_clock,
        start_campaign_of_later_protocol,
        kill_critic_before_its_vote,
        finish,
        finish_neighbour,
        ask_for_absent_hardware,
    ]
    root = tmp_path_factory.mktemp("fleet")
    orchestrator_clock = Clock(root / "orchestrator-clock", AHEAD)
    with running_fleet(Deployment(root), orchestrator=orchestrator_clock.env) as fleet:
        host_ahead = fleet.new_host("operator", **Clock(root / "ahead", AHEAD).env)
        host_behind = fleet.new_host("operator", **Clock(root / "behind", BEHIND).env)
        campaign = Campaign(host_ahead, fleet.follower, spare_screens=4)
        campaign.held_trial()
        neighbour = Campaign(host_behind, fleet.follower)
        neighbour.gate.open()
        return Scenario(steps, Site(fleet, orchestrator_clock, neighbour), campaign)


def hours_ahead(timestamp):
    return round((timestamp - time.time()) / 3600)


def read_status(campaign):
    host_time = subprocess.check_output(
        [sys.executable, "-c", "import time; print(time.time())"], env=campaign.host.env
    )
    started_at = campaign.state.started_at
    least = time.time() - started_at
    seconds = campaign.status()["seconds"]
    most = time.time() - started_at
    return record(skew=hours_ahead(float(host_time)), least=least, seconds=seconds, most=most)


def read_status_by_wrong_clocks(site, campaign):
    return MappingProxyType({AHEAD: read_status(campaign), BEHIND: read_status(site.neighbour)})


@pytest.mark.parametrize("hours", [AHEAD, BEHIND])
def test_an_operators_wrong_clock_does_not_change_the_time_spent(scenario, hours):
    seen = scenario[read_status_by_wrong_clocks][hours]
    assert seen.skew == hours
    assert seen.least - 1 < seen.seconds < seen.most + 1


def store_bad_events(site, campaign):
    """Returns the reason why each is void."""
    operator = site.fleet.new_member("operator")
    orchestrator = site.fleet.credentials(site.fleet.latest("orchestrator"))
    before = campaign.snapshot()
    stop_subject = subject(before.state.id, "operator", "StopRequested")
    oversized = signed_message(before.ledger, operator, e.StopRequested(now=True), padding="x" * MAX_EVENT_BYTES)
    unknown_type = signed_message(before.ledger, operator, e.StopRequested(), type="BudgetExtended")
    order = [entry for entry in before.entries if entry.subject.endswith("TrialOrdered")][-1]
    return record(
        empty=void_reason(campaign, operator, Message(stop_subject, b"", "junk")),
        binary=void_reason(campaign, operator, Message(stop_subject, b"\xff\x00", "junk")),
        nested=void_reason(campaign, operator, Message(stop_subject, b"[" * 5000, "junk")),
        oversized=void_reason(campaign, operator, oversized),
        unknown_type=void_reason(campaign, operator, unknown_type),
        repeated=void_reason(campaign, orchestrator, Message(order.subject, order.data, order.signature)),
    )


@pytest.mark.parametrize(
    "case, reason",
    [
        ("empty", "unparsable"),
        ("binary", "unparsable"),
        ("nested", "unparsable"),
        ("oversized", "oversized"),
        ("unknown_type", "unknown event type"),
        ("repeated", "repeat"),
    ],
)
def test_a_bad_event_is_void(scenario, case, reason):
    assert getattr(scenario[store_bad_events], case) == reason


def store_event_with_unknown_fields(site, campaign):
    profiler = site.fleet.new_member("profiler")
    body = {"obstacle": "newer", "racks": 2}
    message = signed_message(campaign.snapshot().ledger, profiler, e.DevicesOffered(), body=body, trace="abc")
    reason = void_reason(campaign, profiler, message)
    return record(void_reason=reason, author=profiler.identity.certificate.name, after=campaign.snapshot())


def test_an_event_with_unknown_fields_counts(scenario):
    seen = scenario[store_event_with_unknown_fields]
    assert seen.void_reason is None
    assert seen.author in [offer.author for offer in seen.after.events(e.DevicesOffered)]


def forge(site, campaign, event):
    """The seated Orchestrator sends another role's event, under that role's subject and then under its own."""
    orchestrator = site.fleet.credentials(site.fleet.latest("orchestrator"))
    message = signed_message(campaign.snapshot().ledger, orchestrator, event)
    disguised = message._replace(subject=message.subject.replace("orchestrator", event.roles[0]))
    return record(
        refused=broker_refuses(orchestrator, disguised),
        void_reason=void_reason(campaign, orchestrator, message),
        after=campaign.state,
    )


def forge_measurement(site, campaign):
    return forge(site, campaign, e.TrialFinished(trial=campaign.held_trial().id, measurement=Measurement()))


def test_an_orchestrator_cannot_publish_a_measurement(scenario):
    seen = scenario[forge_measurement]
    assert seen.refused
    assert seen.void_reason == "the orchestrator may not say TrialFinished"
    assert not seen.after.trials[-1].measurement


def try_to_truncate_stream(site, campaign):
    orchestrator = site.fleet.credentials(site.fleet.latest("orchestrator"))
    refused = set()
    for call, request in STREAM_CALLS.items():
        for api in OWN_API, IMPORTED_API:
            if broker_refuses(orchestrator, Message(f"{api}.STREAM.{call}.{LOG}", json.dumps(request).encode())):
                refused.add((api, call))
    stream = site.fleet.deployment.stream_info()["state"]
    return record(
        refused=frozenset(refused), first=stream["first_seq"], last=stream["last_seq"], messages=stream["messages"]
    )


@pytest.mark.parametrize("call", STREAM_CALLS)
def test_an_orchestrator_cannot_delete_or_truncate_the_stream(scenario, call):
    seen = scenario[try_to_truncate_stream]
    assert {(OWN_API, call), (IMPORTED_API, call)} <= seen.refused
    assert seen.first == 1
    assert seen.messages == seen.last


def share_device(site, campaign):
    neighbour = site.neighbour
    while not neighbour.state.survey:  # which needs the processor too
        campaign.advance()
    [waiting] = eventually(lambda: [trial for trial in neighbour.state.pending if not trial.measurement])
    servers_meanwhile = tuple(neighbour.gate.servers())
    campaign.advance()
    measurement = eventually(lambda: neighbour.state.trials[waiting.id].measurement)
    return record(servers_meanwhile=servers_meanwhile, measurement=measurement)


def test_two_campaigns_take_turns_on_one_device(scenario):
    seen = scenario[share_device]
    assert not seen.servers_meanwhile
    assert seen.measurement.runs


def store_malformed_frames(site, campaign):
    voids_before = len(campaign.snapshot().ledger.voids)
    stored = asyncio.run(store_junk(site.fleet.new_member("critic"), campaign.state.id))
    eventually(lambda: len(campaign.snapshot().ledger.voids) >= voids_before + stored)
    before = campaign.state
    trial = campaign.advance()
    return record(trial=trial, before=before, after=campaign.state)


def test_malformed_frames_stop_no_service(scenario):
    seen = scenario[store_malformed_frames]
    assert seen.trial.measurement.runs
    for work in "orchestrator", "critic", f"trial/{seen.trial.id}":
        assert seen.after.claims[work] == seen.before.claims[work]


def skew_orchestrator_clock(site, campaign):
    records = {}
    for hours in AHEAD, BEHIND:
        site.orchestrator_clock.skew(hours)
        campaign.advance()
        logged_at = datetime.fromisoformat(site.fleet.latest("orchestrator").log_lines()[-1]["timestamp"])
        records[hours] = record(
            skew=hours_ahead(logged_at.timestamp()), next_order=campaign.held_trial().order, after=campaign.snapshot()
        )
    return MappingProxyType(records)


@pytest.mark.parametrize("hours", [AHEAD, BEHIND])
def test_an_orchestrators_wrong_clock_neither_ends_nor_stretches_the_budget(scenario, hours):
    seen = scenario[skew_orchestrator_clock][hours]
    assert seen.skew == hours
    assert 0 < seen.next_order.seconds < BUDGET_SECONDS
    assert not seen.after.events(e.TrialCancelled)


def start_campaign_of_later_protocol(site, campaign):
    operator = site.fleet.new_member("operator")
    started = campaign.state.started.model_copy(update={"protocol": e.PROTOCOL + 1})
    store(operator, signed_message(Ledger("later"), operator, started))
    campaign.advance()  # so that the services have read past it
    return record(ledger=site.fleet.follower.log.ledgers["later"])


def test_the_services_stay_out_of_a_campaign_of_a_later_protocol(scenario):
    ledger = scenario[start_campaign_of_later_protocol].ledger
    assert ledger.position == 1
    assert ledger.voids[1] == f"needs protocol {e.PROTOCOL + 1}"


def run_trial_with_voters_in_turn(campaign, orchestrator, critic):
    """Leaves the Critic frozen, so that it cannot answer what the Orchestrator makes of the trial."""
    critic.send_signal(signal.SIGCONT)
    campaign.held_trial()
    orchestrator.send_signal(signal.SIGSTOP)
    campaign.wait_for_review(campaign.release())
    critic.send_signal(signal.SIGSTOP)
    orchestrator.send_signal(signal.SIGCONT)
    eventually(lambda: campaign.state.open_proposal or campaign.state.pending)


def kill_critic_before_its_vote(site, campaign):
    orchestrator = site.fleet.latest("orchestrator")
    critic = site.fleet.latest("critic")
    campaign.advance_to(lambda trial: trial.order.purpose == "confirm")
    while not campaign.state.open_proposal:
        run_trial_with_voters_in_turn(campaign, orchestrator.process, critic.process)
    critic.kill()

    keep = campaign.state.open_proposal.event
    forgery = forge(site, campaign, e.ProposalApproved(proposal=keep.proposal, trials=keep.trials))
    status = campaign.status()

    successor = site.fleet.serve("critic")
    eventually(lambda: campaign.state.keeps)
    return record(
        forgery=forgery,
        waiting_for=status["waiting_for"],
        kept_meanwhile=status["counts"]["kept"],
        successor=successor.name,
        after=campaign.snapshot(),
    )


def test_an_orchestrator_cannot_vote_as_the_critic(scenario):
    seen = scenario[kill_critic_before_its_vote].forgery
    assert seen.refused
    assert seen.void_reason == "the orchestrator may not say ProposalApproved"
    assert seen.after.open_proposal
    assert not seen.after.keeps


def test_nothing_is_kept_while_the_critic_stays_away_and_status_says_why(scenario):
    seen = scenario[kill_critic_before_its_vote]
    assert "Critic" in seen.waiting_for
    assert "nothing can be kept" in seen.waiting_for
    assert seen.kept_meanwhile == 0
    assert [approval.author for approval in seen.after.events(e.ProposalApproved)] == [seen.successor]


def finish(site, campaign):
    return campaign.finish()


def finish_neighbour(site, campaign):
    return site.neighbour.finish()


class TestAfterTheFaults(Invariants):
    @pytest.fixture(params=[finish, finish_neighbour], ids=["campaign", "neighbour"])
    def ending(self, scenario, request):
        return scenario[request.param]


def ask_for_absent_hardware(site, campaign):
    """This comes last, because a profiler surveys a new campaign only while no launch has the processor."""
    unserved = Campaign(site.fleet.new_host("operator"), site.fleet.follower, hardware="H100")
    eventually(lambda: unserved.state.profilers and {"orchestrator", "critic"} <= set(unserved.state.claims))
    waiting_for = unserved.status()["waiting_for"]
    return record(waiting_for=waiting_for, profiler=site.fleet.latest("profiler").name, state=unserved.state)


def test_a_campaign_that_no_profiler_can_serve_says_so(scenario):
    seen = scenario[ask_for_absent_hardware]
    assert "a profiler with H100" in seen.waiting_for
    assert f"{seen.profiler}: serve.hardware" in seen.waiting_for
    assert seen.state.launches == 0
