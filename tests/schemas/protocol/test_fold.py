"""What the fold refuses, and that refusing changes nothing."""

import json

import pytest

from arbor_schemas import events as e
from arbor_schemas.actions import Brief
from arbor_schemas.measurements import Measurement
from arbor_schemas.members import sign
from arbor_schemas.protocol.author import Author, Message
from arbor_schemas.protocol.fold import Ledger
from arbor_schemas.protocol.rules.table import RULES
from tests.support.sim import Campaign, author, typical_world


@pytest.fixture
def campaign():
    return Campaign(typical_world())


def voided(campaign, message):
    before = campaign.state
    reason = campaign.store(message)
    assert campaign.state is before
    return reason


def stop_message(campaign, who=None):
    return (who or campaign.authors["operator"]).write(campaign.ledger, e.StopRequested())


@pytest.mark.parametrize("data", [b"", b"\xff\x00", b"[]", b"{}", b"[" * 100_000, b"x" * 300_000])
def test_junk_is_void_and_stops_nobody(campaign, data):
    assert voided(campaign, Message("arbor.log.sim.critic.X", data, "")) in ("unparsable", "oversized")
    assert campaign.run().state.result


def test_an_edited_event_has_a_bad_signature(campaign):
    message = stop_message(campaign)
    assert voided(campaign, message._replace(data=message.data.replace(b"false", b"true"))) == "bad signature"


def test_a_role_cannot_speak_for_another(campaign):
    assert "may not say" in voided(campaign, stop_message(campaign, campaign.authors["orchestrator"]))
    message = stop_message(campaign)
    assert voided(campaign, message._replace(subject=message.subject.replace("operator", "critic"))) == "wrong subject"


def test_another_deployments_member_is_not_a_member(campaign):
    assert voided(campaign, stop_message(campaign, author("operator", "stranger", root="22" * 32))) == "not a member"


def test_an_event_counts_once(campaign):
    message = campaign.authors["operator"].write(campaign.ledger, e.CampaignResumed())
    assert campaign.store(message) is None
    assert voided(campaign, message) == "repeat"


def test_an_event_of_another_campaign_or_history_is_void(campaign):
    other = campaign.authors["operator"].write(Ledger("other"), e.StopRequested())
    assert voided(campaign, other._replace(subject=stop_message(campaign).subject)) == "written for another campaign"
    forked = campaign.ledger.replace(hashes=campaign.ledger.hashes.set(-1, "00"))
    assert voided(campaign, campaign.authors["operator"].write(forked, e.StopRequested())) == "cites another history"


def test_an_unknown_type_is_void(campaign):
    data = json.dumps(json.loads(stop_message(campaign).data) | {"type": "FromTheFuture"}).encode()
    signature = sign(campaign.authors["operator"].identity.secret, data)
    assert voided(campaign, Message("arbor.log.sim.operator.FromTheFuture", data, signature)) == "unknown event type"


def test_a_campaign_of_a_newer_protocol_never_starts(campaign):
    started = campaign.state.started.model_copy(update={"protocol": 2})
    campaign.ledger = Ledger("newer")
    assert campaign.say("operator", started) == "needs protocol 2"
    assert campaign.ledger.unsupported_protocol == 2
    assert campaign.state is None


def test_a_seat_has_one_holder_and_a_takeover_names_its_claim(campaign):
    second = Author(campaign.authors["orchestrator"].identity, process="second")
    opening = e.NodeOpened(node=1, parent=0, brief=Brief())
    assert campaign.say(second, e.WorkClaimed(work="orchestrator")) == "already claimed"
    assert campaign.say(second, opening) == "stale claim"
    campaign.must(second, e.WorkClaimed(work="orchestrator", replaces=campaign.state.claims["orchestrator"].position))
    assert campaign.say("orchestrator", opening) == "stale claim"
    campaign.must(second, opening)


def test_a_result_counts_only_under_the_current_claim_and_each_claim_is_a_launch(campaign):
    campaign.orchestrator()
    campaign.must("profiler", e.WorkClaimed(work="trial/0"))
    campaign.must(author("profiler", "second"), e.WorkClaimed(work="trial/0", replaces=campaign.ledger.position))
    assert campaign.say("profiler", e.TrialFinished(trial=0, measurement=Measurement())) == "stale claim"
    assert campaign.state.launches == 2


@pytest.mark.parametrize("work", ["trial/00", "trial/+0", "trial/0\n", "trial/\u0660", "trial/", "trial/9", "node/0"])
def test_work_that_is_misspelt_or_absent_cannot_be_claimed(campaign, work):
    campaign.orchestrator()
    assert campaign.say("profiler", e.WorkClaimed(work=work)) == "no such work for this role"


def test_every_event_has_a_docstring_and_a_rule():
    handled_by_the_fold = {e.CampaignStarted, e.KnowledgeImported, e.MemberRevoked}
    assert set(e.EVENTS.values()) == RULES.keys() | handled_by_the_fold
    assert [name for name, event in e.EVENTS.items() if not event.__doc__] == []


def test_no_launch_can_be_claimed_beyond_the_budget():
    campaign = Campaign(typical_world(), launches=1).run(until=lambda state: state.launches)
    campaign.must("orchestrator", e.TrialOrdered(trial=1, node=0, purpose="calibrate", seed=1, seconds=9))
    assert campaign.say("profiler", e.WorkClaimed(work="trial/1")) == "no launches left"


def test_the_time_before_a_resume_is_not_charged(campaign):
    campaign.run(until=lambda state: state.launches == 2)
    spent = campaign.state.elapsed
    campaign.now += 86_400
    campaign.must("operator", e.CampaignResumed())
    assert campaign.state.elapsed == spent == pytest.approx(120, abs=1)


def test_every_event_after_the_end_is_void(campaign):
    assert voided(campaign.run(), stop_message(campaign)) == "the campaign has ended"
