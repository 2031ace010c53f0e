"""The fold, which applies a log's entries to a campaign's state, one at a time.

Every service, the DuckDB replay and the audit read a campaign through it. This module checks who wrote an entry;
`rules/` decides what each event does.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce

from pydantic import ValidationError
from pyrsistent import pmap, pset, pvector
from pyrsistent.typing import PMap, PSet, PVector

from arbor_schemas.events import (
    EVENTS,
    PROTOCOL,
    CampaignResumed,
    CampaignStarted,
    CampaignSteered,
    Event,
    KnowledgeImported,
    MemberRevoked,
)
from arbor_schemas.members import Certificate, is_valid_signature
from arbor_schemas.model import Record
from arbor_schemas.protocol.rules.base import Sender, Void, require
from arbor_schemas.protocol.rules.reopening import reopen
from arbor_schemas.protocol.rules.table import RULES
from arbor_schemas.protocol.signing import MAX_EVENT_BYTES, Entry, Envelope, subject
from arbor_schemas.state import State


class _UnsupportedProtocol(Void):
    def __init__(self, version: int) -> None:
        super().__init__(f"needs protocol {version}")
        self.version = version


@dataclass(frozen=True)
class Ledger(Record):
    """A campaign's state, and what it takes to check the next entry."""

    campaign: str
    state: State | None = None  # None until a valid start
    imported: KnowledgeImported | None = None  # set in a log that holds an import instead of a campaign
    unsupported_protocol: int | None = None  # the version asked for by a start that this release cannot fold
    hashes: PVector[str] = field(default_factory=lambda: pvector([""]))  # the running hash at each position
    members: PMap[str, Certificate] = field(default_factory=pmap)
    revoked: PSet[str] = field(default_factory=pset)  # keys
    # The latest serial of each (member, process). There are few, so copying a dict is faster than a PMap.
    serials: Mapping[tuple[str, str], int] = field(default_factory=dict)
    voids: PMap[int, str] = field(default_factory=pmap)  # why each void entry is void, by position

    @property
    def position(self) -> int:
        """The position of the last entry. The first entry is at 1."""
        return len(self.hashes) - 1


def fold(ledger: Ledger, entry: Entry, parsed: tuple[Envelope, Event] | None = None) -> Ledger:
    """An entry that breaks the protocol is void: it joins the running hash, and changes nothing else.

    `parsed` is for a caller that has `parse(entry)` already.
    """
    hashes = ledger.hashes.append(entry.running_hash(ledger.hashes[-1]))
    try:
        envelope, event = parsed or parse(entry)
        member = _authenticate(ledger, entry, envelope, event)
    except Void as reason:
        return ledger.replace(hashes=hashes, voids=ledger.voids.set(ledger.position + 1, str(reason)))
    # The serial is spent even if the event is out of turn, so that nobody can send it again when it fits.
    serials = {**ledger.serials, (member.name, envelope.process): envelope.serial}
    ledger = ledger.replace(hashes=hashes, serials=serials)
    try:
        return _accept(ledger, event, member, envelope.process, entry.time)
    except Void as reason:
        if isinstance(reason, _UnsupportedProtocol):
            ledger = ledger.replace(unsupported_protocol=reason.version)
        return ledger.replace(voids=ledger.voids.set(ledger.position, str(reason)))


def replay(campaign: str, entries: Iterable[Entry]) -> Ledger:
    return reduce(fold, entries, Ledger(campaign))


def parse(entry: Entry) -> tuple[Envelope, Event]:
    require(len(entry.data) <= MAX_EVENT_BYTES, "oversized")
    try:
        envelope = Envelope.model_validate_json(entry.data)
        require(envelope.type in EVENTS, "unknown event type")
        return envelope, EVENTS[envelope.type].model_validate(envelope.body)
    except ValidationError:
        raise Void("unparsable") from None


def _authenticate(ledger: Ledger, entry: Entry, envelope: Envelope, event: Event) -> Certificate:
    known = None if envelope.certificate else ledger.members.get(envelope.author)  # a name can get a new key
    member = known or _presented_certificate(ledger, envelope, event)
    require(is_valid_signature(member.key, entry.data, entry.signature), "bad signature")
    require(member.key not in ledger.revoked, "revoked")
    require(envelope.campaign == ledger.campaign, "written for another campaign")
    require(entry.subject == subject(ledger.campaign, member.role, envelope.type), "wrong subject")
    require(member.role in event.roles, f"the {member.role} may not say {envelope.type}")
    require(envelope.serial > ledger.serials.get((member.name, envelope.process), 0), "repeat")
    cites_this_log = 0 <= envelope.seen <= ledger.position and ledger.hashes[envelope.seen] == envelope.seen_hash
    require(cites_this_log, "cites another history")
    return member


def _presented_certificate(ledger: Ledger, envelope: Envelope, event: Event) -> Certificate:
    """The certificate in the envelope, if the root key issued it to the author."""
    start = ledger.state.started if ledger.state else event
    if not isinstance(start, CampaignStarted | KnowledgeImported | MemberRevoked):
        raise Void("the campaign has not started")
    certificate = envelope.certificate
    if not (certificate and certificate.name == envelope.author and certificate.issued_by(start.root_key)):
        raise Void("not a member")
    return certificate


def _accept(ledger: Ledger, event: Event, member: Certificate, process: str, time: float) -> Ledger:
    match event:
        case KnowledgeImported() if ledger.position == 1:
            return ledger.replace(imported=event)
        case MemberRevoked():
            return _revoke(ledger, event)
        case CampaignStarted():
            ledger = ledger.replace(revoked=pset(event.revoked))
        case CampaignSteered(reopen=True):
            ledger = ledger.replace(revoked=ledger.revoked.update(event.revoked))
    sender = Sender(member.name, member.role, process, ledger.position)
    state = _next_state(ledger, event, sender, time)
    members = ledger.members
    if members.get(member.name) is not member:
        members = members.set(member.name, member)
    return ledger.replace(state=state, members=members)


def _revoke(ledger: Ledger, event: MemberRevoked) -> Ledger:
    root_key = ledger.state.started.root_key if ledger.state else event.root_key
    require(event.revocation.issued_by(root_key), "not signed by the root key")
    require(not (ledger.state and ledger.state.result), "the campaign has ended")
    return ledger.replace(revoked=ledger.revoked.add(event.revocation.key)) if ledger.state else ledger


def _next_state(ledger: Ledger, event: Event, sender: Sender, time: float) -> State:
    state = ledger.state
    require(not ledger.imported and not isinstance(event, KnowledgeImported), "an import has a log of its own")
    if isinstance(event, CampaignStarted):
        require(state is None, "already started")
        if event.protocol != PROTOCOL:
            raise _UnsupportedProtocol(event.protocol)
        return State(ledger.campaign, event, started_at=time, clock=time)
    assert state is not None  # only a start admits the first member
    if state.result and isinstance(event, CampaignSteered) and event.reopen:
        state = reopen(state, sender.position, time)
    require(state.result is None, "the campaign has ended")
    if isinstance(event, CampaignSteered):  # the campaign may be interrupted: the next event settles the clock
        return RULES[CampaignSteered](state, event, sender)
    elapsed = state.elapsed if isinstance(event, CampaignResumed) else state.seconds_spent(time)
    state = state.replace(clock=max(time, state.clock), elapsed=elapsed)
    return RULES[type(event)](state, event, sender)
