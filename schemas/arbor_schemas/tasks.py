"""Specialists and their tasks, as the fold keeps them."""

import re
from dataclasses import dataclass

from arbor_schemas import events as e
from arbor_schemas.model import Record
from arbor_schemas.settings import PATCH, Settings


@dataclass(frozen=True)
class JoinedSpecialist:
    """A specialist that has joined the campaign."""

    announced: e.SpecialistAnnounced
    process: str


@dataclass(frozen=True)
class ModelCall:
    """A call to a language model, as charged to the budget."""

    process: str
    tokens: int  # the reservation, until `ModelCalled` reports what was used
    record: e.ModelCalled | None = None
    microdollars: int | None = None  # reserved and then used, as the tokens are; None if the caller gave no cost


@dataclass(frozen=True)
class Task(Record):
    """A specialist's work on a goal. A patch that comes of it is reviewed by the Critic, then gated by a profiler."""

    opened: e.TaskOpened
    settings: Settings  # the baseline's when the task was opened
    epoch: int
    opened_at: float  # seconds into the campaign
    findings: tuple[str, ...] = ()
    finished: e.TaskFinished | None = None
    review: e.PatchReviewed | None = None
    gated: e.PatchGated | None = None
    cancelled: str = ""  # why, for people
    specialist_left: bool = False  # it was cancelled because its specialist stopped answering
    workload_launches: int = 0  # of the server, on its workbench
    saved_edits: str | None = None  # artifact: the latest diff that its specialist saved while at work

    @property
    def id(self) -> int:
        return self.opened.task

    @property
    def open(self) -> bool:
        return not self.finished and not self.cancelled

    @property
    def patch(self) -> str | None:
        return self.finished.patch if self.finished else None

    @property
    def microbench(self) -> str | None:
        return self.finished.microbench if self.finished else None

    @property
    def edits(self) -> str | None:
        """The artifact that a retry starts from."""
        return (self.finished.patch or self.finished.unfinished) if self.finished else self.saved_edits

    @property
    def key(self) -> str:
        """The name of the setting that applies the task's patch."""
        title = self.finished.title if self.finished else ""
        words = re.findall(r"[a-z0-9_]+", title.lower())
        return "-".join([f"{PATCH}{self.id}", *words])[:48]

    @property
    def refused(self) -> bool:
        """Whether the Critic or a gate has refused the patch."""
        if self.review and self.review.objection:
            return True
        return self.gated is not None and not all(gate.passed for gate in self.gated.gates)

    @property
    def review_failed(self) -> bool:
        """Whether the patch was refused only because it could not be reviewed."""
        return self.review is not None and self.review.failed

    @property
    def refusal(self) -> str:
        """For people: why the patch was refused. Empty if it was not."""
        if self.review and self.review.failed:
            return f"its patch could not be reviewed: {self.review.objection}"
        if self.review and self.review.objection:
            return f"the Critic refused its patch: {self.review.objection}"
        gates = self.gated.gates if self.gated else ()
        for gate in gates:
            if not gate.passed:
                return f"its patch failed the gate `{gate.name}`: {gate.detail}"
        return ""

    @property
    def awaits_checks(self) -> bool:
        """Whether the patch still needs its review or its gates."""
        return self.patch is not None and not (self.cancelled or self.refused or self.gated)

    @property
    def in_progress(self) -> bool:
        """Whether the task may still yield something to try."""
        return self.open or self.awaits_checks

    @property
    def awaits_gates(self) -> bool:
        """A patch is not built before the Critic has reviewed it."""
        return self.awaits_checks and self.review is not None

    @property
    def passed(self) -> bool:
        """Whether the patch has passed its review and all its gates."""
        return self.gated is not None and not self.refused

    @property
    def status_text(self) -> str:
        """The task's status, for people."""
        if self.cancelled:
            return f"cancelled: {self.cancelled}"
        if not self.finished:
            return "in progress"
        parts = [self.finished.title, self.finished.error, self.refusal]
        if self.gated and self.passed:
            gates = ", ".join(f"{gate.name} {gate.detail}".strip() for gate in self.gated.gates)
            parts.append(f"its patch passed the gates: {gates}")
        if self.awaits_checks:
            parts.append("its patch awaits checks")
        if self.finished.escalation:
            parts.append(f"it needs a person: {self.finished.escalation}")
        return "; ".join(filter(None, parts)) or "done"
