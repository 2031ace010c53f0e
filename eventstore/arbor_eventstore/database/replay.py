"""Folds campaigns' entries, and writes the rows that have changed since each campaign's checkpoint."""

import pickle
from collections.abc import Iterator
from datetime import UTC, datetime

from pyrsistent import pvector

from arbor_eventstore.database import packed, schema, tables
from arbor_eventstore.database.schema import CHECKPOINTS, DuckDB
from arbor_eventstore.database.tables import Replacement
from arbor_eventstore.database.views import ROW_FUNCTIONS
from arbor_eventstore.database.views.base import AcceptedEvent, Campaign, Row, Timeline
from arbor_eventstore.database.views.trials import note_in_timelines
from arbor_eventstore.ledgers import Ledgers
from arbor_schemas.events import Event
from arbor_schemas.protocol.fold import parse
from arbor_schemas.protocol.rules.base import Void
from arbor_schemas.protocol.signing import SUBJECT, Entry, Envelope
from arbor_schemas.state import State

_ENTRIES_A_CHECKPOINT = 100  # to fold fewer again is quicker than to save them


class Replay:
    """The replay of one campaign. Its checkpoint is its pickle."""

    def __init__(self, name: str, root_key: str) -> None:
        self.sequence = 0  # in the stream, of the last entry folded
        self._name = name
        self._ledgers = Ledgers(root_key, forgetful=False)
        self._timelines: list[Timeline] = []
        self._trial_nodes: list[int] = []  # these two spare unpacking every trial
        self._calibrations: list[int] = []
        self._saved_position = 0  # of the checkpoint; the next two hold what came after it
        self._event_rows: list[Row] = []
        self._history: list[AcceptedEvent] = []

    def add(self, sequence: int, entry: Entry, revoked: dict[str, int]) -> None:
        self.sequence = sequence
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
                note_in_timelines(self._timelines, self._history[-1])
        self._event_rows.append(row)

    def replacements(self) -> Iterator[Replacement]:
        """The rows since the checkpoint, and a new checkpoint if one is due. Some may have been written before."""
        state = self._ledgers.states.get(self._name)  # only this deployment's campaigns have one
        is_foreign = state is None and self._ledgers.all[self._name].state is not None
        events = map(_void_as_foreign, self._event_rows) if is_foreign else self._event_rows
        since = f"position > {self._saved_position}"
        yield Replacement(self._name, "events", since, events)
        if state is None:
            return
        campaign = self._changes(state)
        trials = [trial.id for trial in campaign.trials]
        nodes = [node.id for node in campaign.tree.nodes]
        for view, (row_function, unit, column) in ROW_FUNCTIONS.items():
            outdated = {
                "campaign": "true",
                "event": since,
                "trial": f"{column} IN (SELECT unnest({trials}::BIGINT[]))",
                "node": f"{column} IN (SELECT unnest({nodes}::BIGINT[]))",
            }
            yield Replacement(self._name, view, outdated[unit], row_function(campaign))
        is_due = not self._saved_position or len(self._event_rows) >= _ENTRIES_A_CHECKPOINT
        if is_due and not state.result:  # a campaign that has ended seldom grows
            yield Replacement(self._name, CHECKPOINTS, "true", [{"replay": self._checkpoint(state)}])

    def _changes(self, state: State) -> Campaign:
        for trial in state.trials[len(self._trial_nodes) :]:
            self._trial_nodes.append(trial.order.node)
            if trial.order.purpose == "calibrate":
                self._calibrations.append(trial.id)
        trials = {*packed.changed(state.trials), *packed.changed(self._timelines[: len(state.trials)])}
        nodes = {*packed.changed(state.nodes), *(self._trial_nodes[trial] for trial in trials)}
        if not trials.isdisjoint(self._calibrations):  # every node's ratio is against these
            nodes = set(range(len(state.nodes)))
        their_trials = {trial for trial, node in enumerate(self._trial_nodes) if node in nodes}
        tree = state.replace(
            nodes=[state.nodes[node] for node in sorted(nodes)],
            trials=[state.trials[trial] for trial in sorted(their_trials.union(self._calibrations))],
        )
        return Campaign(state, self._history, [state.trials[trial] for trial in sorted(trials)], self._timelines, tree)

    def _checkpoint(self, state: State) -> bytes:
        state = state.replace(
            nodes=pvector(packed.pack(state.nodes, packed.PackedNode)),
            trials=pvector(packed.pack(state.trials, packed.PackedTrial)),
        )
        ledger = self._ledgers.all[self._name].replace(state=state)
        self._ledgers.all[self._name] = ledger
        self._ledgers.states[self._name] = state
        self._timelines = packed.pack(self._timelines)
        self._saved_position = ledger.position
        self._event_rows = []
        self._history = []
        return pickle.dumps(self)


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
    """The replays of the campaigns that one process folds."""

    def __init__(self, root_key: str, revoked: dict[str, int]) -> None:
        self._root_key = root_key
        self._revoked = revoked
        self._campaigns: dict[str, Replay] = {}
        self._resumed: set[str] = set()

    def resume(self, db: DuckDB, name: str) -> int:
        """For a campaign that has rows already. Returns the sequence after which its entries must be added."""
        saved = db.execute(f"SELECT replay FROM {CHECKPOINTS} WHERE {schema.campaign_in_sql([name])}").fetchone()
        # The file is in the user's private home.
        self._campaigns[name] = pickle.loads(saved[0]) if saved else Replay(name, self._root_key)
        self._resumed.add(name)
        return self._campaigns[name].sequence

    def add(self, sequence: int, entry: Entry) -> None:
        name = entry.campaign
        if name not in self._campaigns:
            self._campaigns[name] = Replay(name, self._root_key)
        self._campaigns[name].add(sequence, entry, self._revoked)

    def write(self, db: DuckDB) -> None:
        replacements = [each for replay in self._campaigns.values() for each in replay.replacements()]
        tables.delete_outdated(db, [each for each in replacements if each.campaign in self._resumed])
        tables.append(db, replacements)
