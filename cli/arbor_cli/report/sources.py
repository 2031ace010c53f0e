"""What a page is made from: a campaign in the log, or in an export."""

from dataclasses import dataclass
from functools import cached_property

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
from arbor_schemas.views.ending import Ending, ending


@dataclass(frozen=True)
class Source:
    ledger: Ledger
    status: str
    patch: bytes | None  # empty if the result has no patch; None if it has one that is not available
    audited: bool = False
    why_unfinished: str | None = None  # for an export

    @property
    def state(self) -> State:
        assert self.ledger.state
        return self.ledger.state

    @cached_property
    def ending(self) -> Ending:
        return ending(self.state, running=self.status == "running")

    @property
    def has_failed(self) -> bool:
        return self.ending in ("failed", "failed_original")


def campaign_status(connector: Connector, state: State) -> str:
    return summary.status(state, running=not state.result and connector.is_running(state.id))


async def from_log(connector: Connector, log: Log, campaign: str) -> Source:
    ledger = log.ledgers[campaign]
    assert ledger.state
    try:
        patch = await patches.fetch(log, ledger.state)
    except ArtifactMissing:
        connector.require_whole_artifacts()
        patch = None
    return Source(ledger, campaign_status(connector, ledger.state), patch)


def from_export(file: str) -> Source:
    audited = audit(read(file))
    if audited.flaw:
        raise Failed(f"{file} fails the audit at {audited.flaw}; no report was written")
    state = audited.ledger.state
    if state is None:
        raise Failed(f"{file} contains no campaign that this release can read; arbor audit says why")
    patch = patches.from_artifacts(audited.export.artifacts, state)
    status = summary.status(state, running=False) if state.result else "unfinished"
    return Source(audited.ledger, status, patch, audited=True, why_unfinished=audited.unfinished)
