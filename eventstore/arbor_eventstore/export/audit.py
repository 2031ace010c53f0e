"""The verdict on an export: verified, unfinished, or failed at a line."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from arbor_eventstore.export.citations import find_rewrite
from arbor_eventstore.export.figures import Decision, Vote, check_decisions
from arbor_eventstore.export.reading import Export, Flaw
from arbor_schemas.analysis import large_runs
from arbor_schemas.events import TrialFinished
from arbor_schemas.measurements import Run
from arbor_schemas.members import fingerprint
from arbor_schemas.protocol.fold import Ledger, fold, parse
from arbor_schemas.state import State, Steering


@dataclass(frozen=True)
class Audit:
    export: Export
    ledger: Ledger
    decisions: list[Decision]
    flaw: Flaw | None  # the one on the earliest line

    @property
    def root(self) -> str | None:
        """The fingerprint of the root key in the campaign's first event, which may differ from the header's."""
        return fingerprint(self.ledger.state.started.root_key) if self.ledger.state else None

    @property
    def unfinished(self) -> str | None:
        """Why the export is incomplete, or None if it is complete."""
        if self.export.truncation:
            return self.export.truncation
        if self.ledger.state and self.ledger.state.result:
            return None
        if self.ledger.state and self.ledger.state.reopenings:
            return "the campaign was reopened, and has not ended again"
        return "the campaign has no result that both the Orchestrator and the Critic signed"

    @property
    def steerings(self) -> list[tuple[Steering, str]]:
        """Each with the name of the operator who signed it."""
        steerings = self.ledger.state.steerings if self.ledger.state else ()
        return [(steering, _author_at(self.export, steering.position)) for steering in steerings]

    @property
    def unchecked_trials(self) -> list[int]:
        """Those whose totals are taken on their profiler's word, since the export lacks the artifact of samples."""
        runs = _large_runs(self.ledger.state)
        return sorted({trial for trial, _, artifact in runs if artifact not in self.export.artifacts})

    @property
    def verdict(self) -> Literal["verified", "unfinished", "failed"]:
        if self.flaw:
            return "failed"
        return "unfinished" if self.unfinished else "verified"


def audit(export: Export, root: str | None = None) -> Audit:
    """`root` is the fingerprint that the root key must have."""
    ledger, decisions = _replay(export)
    flaws = [
        *_exporter_flaws(export, ledger, root),
        *_history_flaws(export, ledger),
        *_sample_flaws(export, ledger),
        *_decision_flaws(export, decisions),
    ]
    if export.flaw:
        flaws.append(export.flaw)
    return Audit(export, ledger, decisions, min(flaws, key=lambda flaw: flaw.line, default=None))


def _replay(export: Export) -> tuple[Ledger, list[Decision]]:
    """Folds the log, which checks signatures, enrolments and seats, and checks each approved proposal on the way."""
    ledger = Ledger(export.campaign)
    decisions = []
    proposed_at = 0
    states_while_open: list[State] = []
    for entry in export.entries:
        previous = ledger.state
        ledger = fold(ledger, entry)
        state = ledger.state
        if state is None or state is previous:
            continue
        if state.open_proposal:
            if not states_while_open:
                proposed_at = ledger.position
            states_while_open.append(state)
        elif states_while_open:
            proposal = state.proposals[-1]
            if proposal.status == "approved":
                proposed = _vote_at(export, proposed_at)
                approved = _vote_at(export, ledger.position)
                decisions += check_decisions(proposal.event, states_while_open, proposed, approved)
            states_while_open = []
    return ledger, decisions


def _vote_at(export: Export, position: int) -> Vote:
    return Vote(_author_at(export, position), position)


def _author_at(export: Export, position: int) -> str:
    envelope, _ = parse(export.entries[position - 1])
    return envelope.author


def _exporter_flaws(export: Export, ledger: Ledger, expected_root: str | None) -> Iterator[Flaw]:
    header = export.header
    if header is None:
        return
    line = export.lines[0]
    if ledger.state and ledger.state.started.root_key != header.root_key:
        yield Flaw(line, "the exporter is not a member of the campaign's deployment")
    elif expected_root and fingerprint(header.root_key) != expected_root:
        yield Flaw(line, f"the root key is {fingerprint(header.root_key)}, not {expected_root}")
    elif header.exporter.key in ledger.revoked:
        yield Flaw(line, f"the exporter, {header.exporter.name}, has been revoked; ask a current member to export")


def _history_flaws(export: Export, ledger: Ledger) -> Iterator[Flaw]:
    if export.header is None:
        return
    if rewrite := find_rewrite(export.entries, ledger, export.header.root_key):
        first_line = export.lines[rewrite.first - 1]
        last_line = export.lines[rewrite.last - 1]
        where = "at this line" if first_line == last_line else f"between this line and line {last_line}"
        witnesses = ", ".join(rewrite.witnesses)
        yield Flaw(first_line, f"the log was rewritten {where}: {witnesses} signed a different history")


def _large_runs(state: State | None) -> Iterator[tuple[int, Run, str]]:
    """Each run whose samples are in an artifact, with its trial and that artifact's digest."""
    for trial in state.trials if state else ():
        for run in trial.measurement.all_runs if trial.measurement else ():
            if run.totals:
                yield trial.id, run, run.totals.artifact


def _sample_flaws(export: Export, ledger: Ledger) -> Iterator[Flaw]:
    if ledger.state is None:
        return
    for trial, run, artifact in _large_runs(ledger.state):
        if artifact not in export.artifacts:
            continue
        if mismatch := large_runs.find_mismatch(run, export.artifacts[artifact], ledger.state.spec.goal.limits):
            yield Flaw(_line_of_measurement(export, ledger, trial), f"trial {trial}: {mismatch}")


def _line_of_measurement(export: Export, ledger: Ledger, trial: int) -> int:
    for position, entry in enumerate(export.entries, 1):
        if position not in ledger.voids:
            _, event = parse(entry)
            if isinstance(event, TrialFinished) and event.trial == trial:
                return export.lines[position - 1]
    return export.lines[0]


def _decision_flaws(export: Export, decisions: list[Decision]) -> Iterator[Flaw]:
    for decision in decisions:
        if decision.objection:
            line = export.lines[decision.proposed.position - 1]
            yield Flaw(line, f"the {decision.kind}, #{decision.node}: {decision.objection}")
