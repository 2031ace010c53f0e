"""Campaigns through the fold, and into one part of the cache."""

import pickle
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from arbor_eventstore.database import parts, rows, trial_rows
from arbor_eventstore.database.rows import Row, Said
from arbor_eventstore.database.schema import CHECKPOINTS
from arbor_eventstore.ledgers import Ledgers
from arbor_schemas.events import Event
from arbor_schemas.protocol.fold import parse
from arbor_schemas.protocol.rules.base import Void
from arbor_schemas.protocol.signing import SUBJECT, Entry, Envelope

_FOREIGN = {"void": True, "reason": "not a campaign of this deployment"}


class Replay:
    """Of one campaign."""

    def __init__(self, name: str, root_key: str) -> None:
        self._name, self._kept = name, Ledgers(root_key, forgetful=False)
        self._events: list[Row] = []
        self._history: list[Said] = []

    def add(self, sequence: int, entry: Entry, revoked: dict[str, int]) -> None:
        parsed, self._kept.revoked = _parsed(entry), revoked
        reason = self._kept.add(sequence, entry, parsed)
        hashes, time = self._kept.all[self._name].hashes, datetime.fromtimestamp(entry.time, UTC)
        role, _, kind = entry.subject.removeprefix(f"{SUBJECT}.{self._name}.").partition(".")
        self._events.append(
            {
                "position": len(hashes) - 1,
                "time": time,
                "role": role,
                "type": kind,
                "author": parsed and parsed[0].author,
                "void": reason is not None,
                "reason": reason,
                "body": parsed and parsed[1].model_dump_json(),
                "hash": hashes[-1],
            }
        )
        if parsed and reason is None:
            self._history.append(Said(len(hashes) - 1, time, role, parsed[0].author, parsed[1]))

    def tables(self) -> Iterator[tuple[str, Iterable[Row]]]:
        state = self._kept.states.get(self._name)
        foreign = not state and self._kept.all[self._name].state
        yield "events", (row if row["void"] else row | _FOREIGN for row in self._events) if foreign else self._events
        if not (state and state.result):  # one that has ended seldom grows, and can then be read again
            yield CHECKPOINTS, [{"replay": pickle.dumps(self)}]
        if state:
            yield "campaigns", rows.campaigns(state)
            yield "nodes", rows.nodes(state)
            yield "trials", trial_rows.trials(state, self._history)
            yield "requests", trial_rows.requests(state)
            yield "scores", rows.scores(state)
            yield "votes", rows.votes(state, self._history)
            yield "constraints", rows.constraints(state)
            yield "bottlenecks", trial_rows.bottlenecks(state)
            yield "model_calls", rows.model_calls(self._history)
            yield "lessons", rows.lessons(state)
            yield "effects", rows.effects(state)


def _parsed(entry: Entry) -> tuple[Envelope, Event] | None:
    try:
        return parse(entry)
    except Void:
        return None


class Replays:
    def __init__(self, root_key: str, revoked: dict[str, int]) -> None:
        self.root_key, self.revoked = root_key, revoked
        self.campaigns: dict[str, Replay] = {}

    def add(self, sequence: int, entry: Entry) -> None:
        if (name := entry.campaign) not in self.campaigns:
            self.campaigns[name] = Replay(name, self.root_key)
        self.campaigns[name].add(sequence, entry, self.revoked)

    def write(self, file: Path) -> None:
        parts.write(file, ((name, *table) for name, replay in self.campaigns.items() for table in replay.tables()))
