"""Folds campaigns' entries, and writes the resulting rows to one part of the cache."""

import pickle
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from arbor_eventstore.database import parts
from arbor_eventstore.database.schema import CHECKPOINTS
from arbor_eventstore.database.views import ROW_FUNCTIONS
from arbor_eventstore.database.views.base import AcceptedEvent, Campaign, Row
from arbor_eventstore.ledgers import Ledgers
from arbor_schemas.events import Event
from arbor_schemas.protocol.fold import parse
from arbor_schemas.protocol.rules.base import Void
from arbor_schemas.protocol.signing import SUBJECT, Entry, Envelope


class Replay:
    """The replay of one campaign."""

    def __init__(self, name: str, root_key: str) -> None:
        self._name = name
        self._ledgers = Ledgers(root_key, forgetful=False)
        self._event_rows: list[Row] = []
        self._history: list[AcceptedEvent] = []

    def add(self, sequence: int, entry: Entry, revoked: dict[str, int]) -> None:
        self._ledgers.revoked = revoked
        parsed = _try_parse(entry)
        void_reason = self._ledgers.add(sequence, entry, parsed)
        hashes = self._ledgers.all[self._name].hashes
        position = len(hashes) - 1
        time = datetime.fromtimestamp(entry.time, UTC)
        role, _, event_type = entry.subject.removeprefix(f"{SUBJECT}.{self._name}.").partition(".")
        row = {
            "position": position,
            "time": time,
            "role": role,
            "type": event_type,
            "void": void_reason is not None,
            "reason": void_reason,
            "hash": hashes[-1],
        }
        if parsed:
            envelope, event = parsed
            row["author"] = envelope.author
            row["body"] = event.model_dump_json()
            if void_reason is None:
                self._history.append(AcceptedEvent(position, time, role, envelope.author, event))
        self._event_rows.append(row)

    def tables(self) -> Iterator[tuple[str, Iterable[Row]]]:
        """Each table's name, and this campaign's rows in it."""
        state = self._ledgers.states.get(self._name)  # only this deployment's campaigns have one
        is_foreign = state is None and self._ledgers.all[self._name].state is not None
        yield "events", map(_void_as_foreign, self._event_rows) if is_foreign else self._event_rows
        has_ended = state is not None and state.result is not None
        if not has_ended:  # a campaign that has ended seldom grows, and is then replayed from its start
            yield CHECKPOINTS, [{"replay": pickle.dumps(self)}]
        if state:
            campaign = Campaign(state, self._history)
            for view, row_function in ROW_FUNCTIONS.items():
                yield view, row_function(campaign)


def _try_parse(entry: Entry) -> tuple[Envelope, Event] | None:
    try:
        return parse(entry)
    except Void:
        return None


def _void_as_foreign(row: Row) -> Row:
    if row["void"]:
        return row
    return row | {"void": True, "reason": "not a campaign of this deployment"}


class Replays:
    """The replays of the campaigns that go into one part."""

    def __init__(self, root_key: str, revoked: dict[str, int]) -> None:
        self.root_key = root_key
        self.revoked = revoked
        self.campaigns: dict[str, Replay] = {}

    def add(self, sequence: int, entry: Entry) -> None:
        name = entry.campaign
        if name not in self.campaigns:
            self.campaigns[name] = Replay(name, self.root_key)
        self.campaigns[name].add(sequence, entry, self.revoked)

    def write(self, file: Path) -> None:
        parts.write(file, self._tables())

    def _tables(self) -> Iterator[tuple[str, str, Iterable[Row]]]:
        for name, replay in self.campaigns.items():
            for table, rows in replay.tables():
                yield name, table, rows
