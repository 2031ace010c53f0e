"""Turns a campaign's log into a file."""

import re
from collections.abc import Iterator, Mapping, Sequence

from arbor_eventstore.export.lines import ArtifactLine, EventLine, Header, encode, statement
from arbor_schemas.members import sign
from arbor_schemas.protocol.author import Identity
from arbor_schemas.protocol.signing import Entry
from arbor_schemas.state import State

_DIGEST = re.compile("[0-9a-f]{64}")


def cited(state: State) -> list[str]:
    """The artifacts that valid events name."""
    measurements = [trial.measurement for trial in state.trials if trial.measurement]
    names = [
        *state.started.inputs.values(),
        *(name for measurement in measurements for name in (measurement.log, measurement.reference)),
        *(task.patch for task in state.tasks),
        *(call.made and call.made.transcript for call in state.calls.values()),
    ]
    return sorted({name for name in names if name and _DIGEST.fullmatch(name)})


def export(
    campaign: str, entries: Sequence[Entry], exporter: Identity, artifacts: Mapping[str, bytes] | None = None
) -> Iterator[str]:
    """The exporter seals every line, which covers what authors do not sign: times, order, junk and the end."""
    header = Header(
        campaign=campaign,
        root_key=exporter.root_key,
        exporter=exporter.certificate,
        events=len(entries),
        artifacts=None if artifacts is None else tuple(artifacts),
    )
    yield from _events(header, entries, exporter.secret)
    for digest, data in (artifacts or {}).items():
        yield encode(ArtifactLine(arbor_export=1, artifact=digest), data)


def _events(header: Header, entries: Sequence[Entry], secret: str) -> Iterator[str]:
    running, digest = "", header.digest()
    for position, entry in enumerate(entries, 1):
        running = entry.chained(running)
        line = EventLine(
            arbor_export=1,
            position=position,
            subject=entry.subject,
            time=round(entry.time, 6),  # as in the running hash
            signature=entry.signature,
            hash=running,
            seal=sign(secret, statement(digest, position, running)),
            header=header if position == 1 else None,
        )
        yield encode(line, entry.data)
