"""The commands that only read."""

import asyncio
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from arbor_cli import patches
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import absence, explanation, result, text
from arbor_cli.view.tree import branches
from arbor_eventstore.broker import streams
from arbor_schemas.errors import BadInput
from arbor_schemas.protocol.fold import Ledger
from arbor_schemas.protocol.signing import SUBJECT, Entry
from arbor_schemas.state import State
from arbor_schemas.views import summary

_EMPTY = "no campaigns yet; start one with arbor demo, or arbor run -- YOUR SERVER'S COMMAND"


class Snapshot(NamedTuple):
    entries: list[Entry]
    ledgers: dict[str, Ledger]
    states: dict[str, State]
    running: set[str]
    patches: dict[str, str | None]
    absent: dict[str, str | None]
    time: float  # the broker's

    def now(self, state: State) -> float | None:
        return self.time if state.id in self.running else None

    def summary(self, state: State) -> dict[str, Any]:
        fields = summary.summary(state, self.now(state), self.patches[state.id])
        return fields | {"waiting_for": self.absent[state.id] or fields["waiting_for"]}


def snapshot(home: Home, patched: bool = True) -> Snapshot:
    """Of every campaign. Unless it is `patched`, it has no patches."""
    if not home.exists:
        return Snapshot([], {}, {}, set(), {}, {}, 0)
    with Connector.open(home) as connector:
        return asyncio.run(_read(connector, None, patched))


def chosen(prefix: str | None, patched: bool = False) -> tuple[Snapshot, State]:
    """One campaign. The others are folded only if it takes that to tell which is meant."""
    with Connector.open(used_home()) as connector:
        guess = asyncio.run(_guess(connector, prefix))
        if not (guess and (seen := asyncio.run(_read(connector, guess, patched))).states):
            name = choose(asyncio.run(_read(connector, None, patched=False)).states, prefix).id
            seen = asyncio.run(_read(connector, name, patched))
    return seen, choose(seen.states, None)


async def _guess(connector: Connector, prefix: str | None) -> str | None:
    """The campaign that an ID seems to mean, by the subjects of the starts. Only the fold can tell that it counts."""
    names: list[str] = []
    async with connector.connection() as connection:
        starts, after = f"{SUBJECT}.*.operator.CampaignStarted", 0
        while found := await connection.message(streams.LOG, seq=after + 1, next_by_subj=starts):
            after, name = found["seq"], found["subject"].split(".")[2]
            if name.startswith(prefix or "") and name not in names and re.fullmatch(r"[\w-]+", name):
                names.append(name)
    if prefix in names:
        return prefix
    return names[-1] if names and (prefix is None or len(names) == 1) else None


async def _read(connector: Connector, campaign: str | None, patched: bool) -> Snapshot:
    arriving: list[Entry] = []
    async with connector.log(None, campaign, arriving.append) as log:
        entries, ledgers, states = list(arriving), dict(log.ledgers), log.states  # all of one moment
        running = {name for name, state in states.items() if not state.result and connector.is_running(name)}
        diffs = {name: await patches.fetch(log, state) for name, state in states.items() if patched}
        absent = await asyncio.gather(*(absence.absentees(log, state) for state in states.values()))
        return Snapshot(entries, ledgers, states, running, diffs, dict(zip(states, absent, strict=True)), log.now())


def used_home() -> Home:
    if not (home := Home.locate()).exists:
        raise BadInput(_EMPTY)
    return home


def choose(states: Mapping[str, State], prefix: str | None) -> State:
    if not states:
        raise BadInput(_EMPTY)
    if prefix is None:
        return list(states.values())[-1]
    matches = [prefix] if prefix in states else [name for name in states if name.startswith(prefix)]
    if not matches:
        raise BadInput(f"no campaign's ID starts with {prefix!r}; arbor list shows them")
    if len(matches) > 1:
        raise BadInput(f"{prefix!r} could be {' or '.join(matches)}; give more of the ID")
    return states[matches[0]]


def campaigns(json: bool) -> None:
    if not (seen := snapshot(Home.locate(), patched=json)).states:
        text.print_notice(f"There are {_EMPTY}")
    if json:
        text.print_json([seen.summary(state) for state in seen.states.values()])
    elif seen.states:
        rows = [_listed(state, state.id in seen.running, seen.absent[state.id]) for state in seen.states.values()]
        text.print_table(["ID", "name", "started", "status", "launches", "outcome"], rows)


def _listed(state: State, running: bool, absent: str | None) -> list[object]:
    started = datetime.fromtimestamp(state.started_at).strftime("%Y-%m-%d %H:%M")
    waiting = f"waiting for {absent or summary.waiting_for(state)}" if running else ""
    outcome = result.in_brief(state.result) if state.result else waiting
    return [state.id, state.spec.name, started, summary.status(state, running), state.launches, outcome]


def status(prefix: str | None, json: bool) -> None:
    seen, state = chosen(prefix, patched=True)
    if json:
        text.print_json(seen.summary(state))
    elif state.result:
        text.print_lines(result.report(state, patches.save(Home.locate(), state, seen.patches[state.id])))
    else:
        text.print_lines(absence.overview(state, seen.now(state), seen.absent[state.id]))


def tree(prefix: str | None, json: bool) -> None:
    _, state = chosen(prefix)
    nodes = summary.node_rows(state)
    if json:
        text.print_json({"campaign": state.id, "nodes": nodes})
    else:
        text.print_styled(branches(nodes))


def explain(name: str, prefix: str | None, json: bool) -> None:
    _, state = chosen(prefix)
    node = next((node for node in state.nodes if str(node.id) == name.removeprefix("#")), None)
    if node is None:
        raise BadInput(
            f"campaign {state.id} has no node {name!r}; give a number from arbor tree, 0 to {len(state.nodes) - 1}"
        )
    if json:
        text.print_json(explanation.explanation(state, node))
    else:
        explanation.explain(state, node)
