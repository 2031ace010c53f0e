"""What a follower keeps of the log: each campaign's ledger, and who has been revoked."""

import asyncio
from contextlib import suppress
from pathlib import Path

from arbor_schemas.events import MemberRevoked
from arbor_schemas.fold import Ledger, fold, parse
from arbor_schemas.rules.base import Void
from arbor_schemas.signing import Entry
from arbor_schemas.state import State

MEMBERS = "members"  # the log that holds the deployment's revocations
LINGER = 10.0  # seconds between a campaign's end and its being forgotten, for those who work on it to notice


class Ledgers:
    def __init__(self, root_key: str, forget: Path | None) -> None:
        self.all: dict[str, Ledger] = {}  # in order of first appearance
        self.states: dict[str, State] = {}
        self.revoked: dict[str, int] = {}  # by key, the sequence in the stream from which it counts
        self._root_key, self._cache = root_key, forget
        self._forgotten = _names(forget) if forget else set()

    def add(self, sequence: int, entry: Entry) -> str | None:
        """Returns why the entry is void, if it is."""
        if (name := entry.campaign) == MEMBERS:
            self.note_revocation(sequence, entry)
        if name in self._forgotten:
            return "the campaign has ended"
        before = self.all.get(name) or Ledger(name)
        after = self.all[name] = fold(before, entry)
        if (state := after.state) and state is not before.state:
            if name in self.states or (before.state is None and self._ours(after, sequence)):
                self.states[name] = state
            if state.result and self._cache:
                asyncio.get_running_loop().call_later(LINGER, self._forget, name, self._cache)
        return None if after.voids is before.voids else after.voids.get(after.position)

    def note_revocation(self, sequence: int, entry: Entry) -> None:
        """The root key's word counts, whoever passed it on."""
        with suppress(Void):
            if isinstance(event := parse(entry)[1], MemberRevoked) and event.revocation.issued_by(self._root_key):
                self.revoked.setdefault(event.revocation.key, sequence)

    def _ours(self, started: Ledger, sequence: int) -> bool:
        assert started.state
        disowned = any(self.revoked.get(member.key, sequence) < sequence for member in started.members.values())
        return started.state.started.root_key == self._root_key and started.campaign != MEMBERS and not disowned

    def _forget(self, name: str, cache: Path) -> None:
        self._forgotten.add(name)
        self.all.pop(name, None)
        self.states.pop(name, None)
        with suppress(OSError), cache.open("a", encoding="utf-8") as file:
            file.write(f"{name}\n")


def _names(cache: Path) -> set[str]:
    with suppress(OSError):
        return set(cache.read_text("utf-8", "replace").split("\n")[:-1])  # the last line may be torn
    return set()
