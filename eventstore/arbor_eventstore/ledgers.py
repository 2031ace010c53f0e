"""What a follower keeps of the log: each campaign's ledger, and who has been revoked."""

import asyncio
from contextlib import suppress

from arbor_eventstore.snapshots import Snapshot
from arbor_schemas.events import CampaignSteered, Event, MemberRevoked
from arbor_schemas.protocol.fold import Ledger, fold, parse
from arbor_schemas.protocol.rules.base import Void
from arbor_schemas.protocol.signing import Entry, Envelope, subject
from arbor_schemas.state import State

MEMBERS = "members"  # the log that holds the deployment's revocations
LINGER = 10.0  # seconds between a campaign's end and its being forgotten, for those who work on it to notice


class Ledgers:
    def __init__(self, root_key: str, forgetful: bool) -> None:
        self.all: dict[str, Ledger] = {}  # in order of first appearance
        self.states: dict[str, State] = {}
        self.revoked: dict[str, int] = {}  # by key, the sequence in the stream from which it counts
        self.sequence = 0  # in the stream, of the last entry folded
        self.missed: dict[str, int] = {}  # forgotten campaigns that may have been reopened, and their last sequence
        self._last = b""
        self._root_key = root_key
        self._forgetful = forgetful
        self._forgotten: set[str] = set()

    def snapshot(self) -> Snapshot:
        kept = dict(self.all), self._own_campaigns(), dict(self.revoked), set(self._forgotten), dict(self.missed)
        return Snapshot(self.sequence, self._last, *kept)

    def restore(self, snapshot: Snapshot) -> None:
        self.sequence, self._last, ledgers, ours, self.revoked, self._forgotten, self.missed = snapshot
        self.all.update(ledgers)
        for name, ledger in ledgers.items():
            if ledger.state:
                self._note(ledger.state, name in ours)

    def add(self, sequence: int, entry: Entry, parsed: tuple[Envelope, Event] | None = None) -> str | None:
        """Returns why the entry is void, if it is."""
        self.sequence = sequence
        self._last = entry.data
        name = entry.campaign
        if name == MEMBERS:
            self.note_revocation(sequence, entry)
        if name in self._forgotten:
            if name in self.missed or entry.subject == subject(name, "operator", CampaignSteered.__name__):
                self.missed[name] = sequence
            return "the campaign has ended"
        before = self.all.get(name) or Ledger(name)
        after = self.all[name] = fold(before, entry, parsed)
        if after.state and after.state is not before.state:
            ours = (
                self._stays_ours(before.state, after, entry, sequence)
                if before.state
                else self._is_ours(after, sequence)
            )
            self._note(after.state, ours)
        return None if after.voids is before.voids else after.voids.get(after.position)

    def recall(self, name: str, replayed: "Ledgers") -> None:
        """Takes a missed campaign back, from ledgers that have folded it again from its start."""
        del self.missed[name]
        self._forgotten.remove(name)
        ledger = self.all[name] = replayed.all[name]
        assert ledger.state
        self._note(ledger.state, name in replayed._own_campaigns())

    def note_revocation(self, sequence: int, entry: Entry) -> None:
        """A revocation counts if the root key signed it, whoever appended it."""
        with suppress(Void):
            _, event = parse(entry)
            if isinstance(event, MemberRevoked) and event.revocation.issued_by(self._root_key):
                self.revoked.setdefault(event.revocation.key, sequence)

    def _is_ours(self, started: Ledger, sequence: int) -> bool:
        assert started.state
        disowned = any(self.revoked.get(member.key, sequence) < sequence for member in started.members.values())
        return started.state.started.root_key == self._root_key and started.campaign != MEMBERS and not disowned

    def _stays_ours(self, before: State, after: Ledger, entry: Entry, sequence: int) -> bool:
        """A finished campaign is told of no revocation. If a revoked operator reopens it, here it stays finished."""
        if self.states.get(before.id) is not before:
            return False
        if before.result is None:
            return True
        operator = after.members[parse(entry)[0].author]
        return self.revoked.get(operator.key, sequence) >= sequence

    def _own_campaigns(self) -> set[str]:
        return {name for name, state in self.states.items() if state is self.all[name].state}

    def _note(self, state: State, ours: bool) -> None:
        if ours:
            self.states[state.id] = state
        if state.result and self._forgetful:
            asyncio.get_running_loop().call_later(LINGER, self._forget, state)

    def _forget(self, ended: State) -> None:
        name = ended.id
        if self.all[name].state is not ended:  # it has been reopened
            return
        self._forgotten.add(name)
        self.all.pop(name, None)
        self.states.pop(name, None)
