"""What a page is made from: a campaign in the log, or in an export."""

from dataclasses import dataclass

from arbor_cli import patches
from arbor_cli.connection import Connector
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.export.audit import audit
from arbor_eventstore.export.reading import read
from arbor_eventstore.log import Log
from arbor_schemas.errors import Failed
from arbor_schemas.protocol.fold import Ledger
from arbor_schemas.state import State
from arbor_schemas.views import summary


@dataclass(frozen=True)
class Source:
    ledger: Ledger
    status: str
    patch: bytes | None  # None if the result needs one that is not at hand
    audited: bool = False
    shortfall: str | None = None  # why an export is unfinished

    @property
    def state(self) -> State:
        assert self.ledger.state
        return self.ledger.state


def status(connector: Connector, state: State) -> str:
    return summary.status(state, running=not state.result and connector.is_running(state.id))


async def from_log(connector: Connector, log: Log, campaign: str) -> Source:
    ledger = log.ledgers[campaign]
    assert ledger.state
    try:
        patch = (await patches.fetch(log, ledger.state) or "").encode(errors="surrogateescape")
    except ArtifactMissing:
        patch = None
    return Source(ledger, status(connector, ledger.state), patch)


def from_export(file: str) -> Source:
    found = audit(read(file))
    if found.flaw:
        raise Failed(f"{file} fails the audit at {found.flaw}; no report was written")
    if (state := found.ledger.state) is None:
        raise Failed(f"{file} holds no campaign that this release can read; arbor audit says why")
    digests, stored = state.patches(state.nodes[summary.best_node(state)].settings), found.export.artifacts
    patch = b"".join(stored[digest] for digest in digests) if stored.keys() >= set(digests) else None
    standing = summary.status(state, running=False) if state.result else "unfinished"
    return Source(found.ledger, standing, patch, audited=True, shortfall=found.unfinished)
