"""`arbor export`."""

import asyncio
from pathlib import Path
from typing import NamedTuple

from arbor_cli.commands import output
from arbor_cli.commands.selection import existing_home, find_campaign
from arbor_cli.connection import Connector
from arbor_cli.view import text, wording
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.export import writing
from arbor_eventstore.log import Log
from arbor_schemas.members import fingerprint
from arbor_schemas.protocol.author import Identity
from arbor_schemas.protocol.signing import Entry
from arbor_schemas.state import State


class _Contents(NamedTuple):
    state: State
    entries: list[Entry]
    exporter: Identity
    artifacts: dict[str, bytes] | None


def export(prefix: str | None, destination: str, with_artifacts: bool, json: bool) -> None:
    output.check_stdout_is_free(destination, json)
    with Connector.open(existing_home()) as connector:
        contents = asyncio.run(_read_contents(connector, prefix, with_artifacts))
    campaign = contents.state.id
    file = output.resolve_file(destination, f"{campaign}.jsonl")
    output.save(writing.export(campaign, contents.entries, contents.exporter, contents.artifacts), file)
    _print_outcome(contents, file, json)


async def _read_contents(connector: Connector, prefix: str | None, with_artifacts: bool) -> _Contents:
    campaign = await find_campaign(connector, prefix)
    arrived: list[Entry] = []
    async with connector.log(role=None, campaign=campaign, on_entry=arrived.append) as log:
        # With no await between these two lines, the state and the entries are of the same moment.
        state = log.states[campaign]
        entries = arrived.copy()
        artifacts = await _fetch_artifacts(connector, log, state) if with_artifacts else None
        return _Contents(state, entries, log.author.identity, artifacts)


async def _fetch_artifacts(connector: Connector, log: Log, state: State) -> dict[str, bytes]:
    """A member can cite an artifact that it never stored, and that must not prevent the export."""
    artifacts = {}
    for digest in writing.cited_artifacts(state):
        try:
            artifacts[digest] = await log.artifacts.get(digest)
        except ArtifactMissing as error:
            connector.require_whole_artifacts()
            text.print_notice(f"Left out of the export: {error}.")
    return artifacts


def _print_outcome(contents: _Contents, file: Path | None, json: bool) -> None:
    state = contents.state
    events = len(contents.entries)
    artifacts = len(contents.artifacts or ())
    root = fingerprint(state.started.root_key)
    finished = state.result is not None
    if json:
        counts = {"events": events, "artifacts": artifacts}
        text.print_json({"campaign": state.id, "file": file, "root": root, "finished": finished, **counts})
        return
    written = wording.count(events, "event")
    if artifacts:
        written += f" and {wording.count(artifacts, 'artifact')}"
    text.print_notice(f"Wrote {written} of campaign {state.id} to {file or 'standard output'}.", f"Root key: {root}")
    if not finished:
        text.print_notice("The campaign has not ended, so an audit will report it as unfinished.")
