"""The verdict on an export."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from arbor_eventstore.export import citations
from arbor_eventstore.export.figures import Decision, Vote, decision
from arbor_eventstore.export.reading import Export, Flaw
from arbor_schemas.fingerprints import fingerprint
from arbor_schemas.protocol.fold import Ledger, fold, parse
from arbor_schemas.state import State


@dataclass(frozen=True)
class Audit:
    export: Export
    ledger: Ledger
    decisions: list[Decision]
    flaw: Flaw | None  # the first

    @property
    def root(self) -> str | None:
        """The fingerprint of the campaign's own root key, whatever the exporter says."""
        return fingerprint(self.ledger.state.started.root_key) if self.ledger.state else None

    @property
    def unfinished(self) -> str | None:
        ended = self.ledger.state and self.ledger.state.result
        return self.export.shortfall or (None if ended else "the campaign has no result that both voters sealed")

    @property
    def verdict(self) -> Literal["verified", "unfinished", "failed"]:
        return "failed" if self.flaw else "unfinished" if self.unfinished else "verified"


def audit(export: Export, root: str | None = None) -> Audit:
    """`root` is the fingerprint that the root key must have."""
    ledger, decisions = _follow(export)
    flaws = [*_strangers(export, ledger, root), *_rewrites(export, ledger), *_false_claims(export, decisions)]
    flaws += [export.flaw] if export.flaw else []
    return Audit(export, ledger, decisions, min(flaws, key=lambda flaw: flaw.line, default=None))


def _follow(export: Export) -> tuple[Ledger, list[Decision]]:
    """The fold checks signatures, enrolments and seats. Each approval that it lets through is judged here."""
    ledger, decisions = Ledger(export.campaign), []
    opened, states = 0, list[State]()
    for entry in export.entries:
        before, ledger = ledger.state, fold(ledger, entry)
        if (state := ledger.state) is None or state is before:
            continue
        if state.open_proposal:
            opened, states = (opened, [*states, state]) if states else (ledger.position, [state])
        elif states:
            if state.proposals[-1].status == "approved":
                votes = _vote(export, opened), _vote(export, ledger.position)
                decisions.append(decision(state.proposals[-1].event, states, *votes))
            states = []
    return ledger, decisions


def _vote(export: Export, position: int) -> Vote:
    return Vote(parse(export.entries[position - 1])[0].author, position)


def _strangers(export: Export, ledger: Ledger, root: str | None) -> Iterator[Flaw]:
    if (header := export.header) is None:
        return
    if ledger.state and ledger.state.started.root_key != header.root_key:
        yield Flaw(export.lines[0], "the exporter is no member of the campaign's deployment")
    elif root and (found := fingerprint(header.root_key)) != root:
        yield Flaw(export.lines[0], f"the root key is {found}, not {root}")
    elif header.exporter.key in ledger.revoked:
        yield Flaw(export.lines[0], f"the exporter, {header.exporter.name}, has been revoked; ask a member to export")


def _rewrites(export: Export, ledger: Ledger) -> Iterator[Flaw]:
    if export.header and (found := citations.rewrite(export.entries, ledger, export.header.root_key)):
        first, last = export.lines[found.first - 1], export.lines[found.last - 1]
        where = "here" if first == last else f"here or by line {last}"
        yield Flaw(first, f"{', '.join(found.witnesses)} signed a history that departs from this one {where}")


def _false_claims(export: Export, decisions: list[Decision]) -> Iterator[Flaw]:
    for made in decisions:
        if made.objection:
            yield Flaw(export.lines[made.proposed.position - 1], f"the {made.kind}, #{made.node}: {made.objection}")
