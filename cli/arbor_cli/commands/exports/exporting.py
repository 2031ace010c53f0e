"""`arbor export`: the only part that needs a home and a broker."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

from arbor_cli.commands import output
from arbor_cli.commands.history.queries import choose, used_home
from arbor_cli.connection import Connector
from arbor_cli.view import text
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.export import writing
from arbor_eventstore.log import Log
from arbor_schemas.fingerprints import fingerprint
from arbor_schemas.protocol.author import Identity
from arbor_schemas.protocol.signing import Entry
from arbor_schemas.state import State


class _Copy(NamedTuple):
    state: State
    entries: list[Entry]
    exporter: Identity
    artifacts: dict[str, bytes] | None


def export(prefix: str | None, to: str, artifacts: bool, json: bool) -> None:
    output.check(to, json)
    copy = _take(prefix, artifacts)
    file = output.target(to, f"{copy.state.id}.jsonl")
    output.save(writing.export(copy.state.id, copy.entries, copy.exporter, copy.artifacts), file)
    _tell(copy, file, json)


def _take(prefix: str | None, artifacts: bool) -> _Copy:
    async def read() -> _Copy:
        entries: list[Entry] = []
        async with connector.log(role=None, on_entry=entries.append) as log:
            state = choose(log.states, prefix)
            own = [entry for entry in entries if entry.campaign == state.id]  # before the log can move again
            stored = {digest: data async for digest, data in _stored(log, state)} if artifacts else None
            return _Copy(state, own, log.author.identity, stored)

    with Connector.open(used_home()) as connector:
        return asyncio.run(read())


async def _stored(log: Log, state: State) -> AsyncIterator[tuple[str, bytes]]:
    """A member can cite what it never stored, and that must not keep the rest from being exported."""
    for digest in writing.cited(state):
        try:
            yield digest, await log.artifacts.get(digest)
        except ArtifactMissing as error:
            text.print_notice(f"Left out: {error}.")


def _tell(copy: _Copy, file: Path | None, json: bool) -> None:
    state, events, artifacts = copy.state, len(copy.entries), len(copy.artifacts or ())
    root, finished = fingerprint(state.started.root_key), state.result is not None
    if json:
        counts = {"events": events, "artifacts": artifacts}
        text.print_json({"campaign": state.id, "file": file, "root": root, "finished": finished, **counts})
        return
    what = f"{events} events" + (f" and {artifacts} artifacts" if artifacts else "")
    text.print_notice(f"Wrote {what} of campaign {state.id} to {file or 'standard output'}.", f"Root key: {root}")
    if not finished:
        text.print_notice("The campaign has not ended, so an audit will report it as unfinished.")
