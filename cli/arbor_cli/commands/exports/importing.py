"""`arbor import`."""

import asyncio

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import text, wording
from arbor_eventstore.artifacts import ArtifactMissing, Artifacts
from arbor_eventstore.broker import restored
from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.export.reading import Export, read
from arbor_eventstore.export.writing import cited_artifacts
from arbor_eventstore.reader import SIGNATURE, Reader
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.members import fingerprint
from arbor_schemas.protocol.signing import SUBJECT, Entry
from arbor_schemas.state import State


def import_(file: str, json: bool) -> None:
    home = Home.locate()
    if home.credentials:
        raise BadInput("a deployment's log takes no import; restore its brokers' store from a backup")
    if home.exists:
        home.mend_root_key()
    export = read(file)
    state = _whole_campaign(file, export)
    _require_own(home, file, state)
    if export.header and export.header.root_key != home.root_key:
        raise BadInput(f"{file} was not exported by a member of this home")
    lock = home.create().try_lock_campaign(state.id)
    if not lock:
        raise BadInput(f"campaign {state.id} is running; wait for it, or end it with arbor stop")
    with lock, Connector.open(home) as connector:
        events, absent = asyncio.run(_restore(connector, export, state))
    if json:
        text.print_json({"campaign": state.id, "events": events, "absent_artifacts": absent})
    elif events:
        text.print_notice(f"Restored {wording.count(events, 'event')} of campaign {state.id}.")
    else:
        text.print_notice(f"This home already has every event of campaign {state.id} that the file has.")
    if absent:
        lacking = wording.count(len(absent), "artifact")
        text.print_notice(f"The campaign lacks {lacking} (logs, patches, inputs); import an export with --artifacts.")


def _whole_campaign(file: str, export: Export) -> State:
    if problem := export.flaw or export.truncation:
        raise Failed(f"{file}: {problem}; nothing was imported")
    state = export.ledger().state
    if state is None:
        raise BadInput(f"{file} holds no campaign that this release can read; arbor audit says why")
    if strays := [entry for entry in export.entries if not _can_be_stored(entry, state.id)]:
        raise BadInput(f"{file} has an event whose subject or signature is junk: {strays[0].subject[:80]!r}")
    return state


def _can_be_stored(entry: Entry, campaign: str) -> bool:
    """Both go into the broker's protocol as they are."""
    words = entry.subject + entry.signature
    return entry.subject.startswith(f"{SUBJECT}.{campaign}.") and words.isprintable() and " " not in words


def _require_own(home: Home, file: str, state: State) -> None:
    """Under another root key, the campaign would be stored and never shown."""
    if home.root_key != state.started.root_key:
        raise BadInput(
            f"{file} is from another home, whose root key is {fingerprint(state.started.root_key)}. "
            "Copy that home's root.key into an empty folder, and set ARBOR_HOME to it. "
            "Without the key, read the file with arbor report --from, replay or audit"
        )


async def _restore(connector: Connector, export: Export, state: State) -> tuple[int, list[str]]:
    """Returns the number of events stored, and the artifacts that are still absent. It can be interrupted and rerun."""
    async with connector.connection() as connection:
        missing = await _missing_entries(connection, export)
        artifacts = Artifacts(connection)
        for data in export.artifacts.values():
            await artifacts.put(data)
        for entry in missing:
            headers = {SIGNATURE: entry.signature, **restored.header(entry.time)}
            await connection.store(entry.subject, entry.data, headers)
        if await _missing_entries(connection, export):
            raise Failed(f"the broker did not keep the events of campaign {state.id}; import it again")
        return len(missing), [digest for digest in cited_artifacts(state) if not await _has(artifacts, digest)]


async def _missing_entries(connection: Connection, export: Export) -> list[Entry]:
    stored: list[Entry] = []
    await Reader(connection, f"{SUBJECT}.{export.campaign}.>", lambda _, entry: stored.append(entry)).read_new()
    for position, (ours, theirs) in enumerate(zip(stored, export.entries, strict=False), 1):
        if ours.running_hash("") != theirs.running_hash(""):
            raise BadInput(
                f"this home's campaign {export.campaign} differs from the file at event {position}, and a log is "
                "never rewritten. Copy this home's root.key into an empty folder, set ARBOR_HOME to it, and import"
            )
    return export.entries[len(stored) :]


async def _has(artifacts: Artifacts, digest: str) -> bool:
    try:
        await artifacts.get(digest)
    except ArtifactMissing:
        return False
    return True
