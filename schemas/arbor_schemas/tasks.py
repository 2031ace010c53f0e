"""Specialists and their tasks, as the fold keeps them."""

import re
from dataclasses import dataclass

from arbor_schemas import events as e
from arbor_schemas.model import Record
from arbor_schemas.settings import PATCH, Settings


@dataclass(frozen=True)
class Member:
    announced: e.SpecialistAnnounced
    process: str


@dataclass(frozen=True)
class Call:
    process: str
    tokens: int  # reserved until it is made; one that is never recorded keeps them
    made: e.ModelCalled | None = None


@dataclass(frozen=True)
class Task(Record):
    opened: e.TaskOpened
    settings: Settings  # the baseline's, then
    epoch: int
    opened_at: float  # seconds into the campaign
    findings: tuple[str, ...] = ()
    finished: e.TaskFinished | None = None
    review: e.PatchReviewed | None = None
    gated: e.PatchGated | None = None
    cancelled: str = ""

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
    def key(self) -> str:
        """The setting that applies its patch."""
        words = re.findall(r"[a-z0-9_]+", self.finished.title.lower() if self.finished else "")
        return "-".join([f"{PATCH}{self.id}", *words])[:48]

    @property
    def refusal(self) -> str:
        if self.review and self.review.objection:
            return f"the Critic refused its patch: {self.review.objection}"
        failed = next((gate for gate in self.gated.gates if not gate.passed), None) if self.gated else None
        return f"its patch failed the gate `{failed.name}`: {failed.detail}" if failed else ""

    @property
    def awaits_checks(self) -> bool:
        return self.patch is not None and not (self.cancelled or self.refusal or self.gated)

    @property
    def unsettled(self) -> bool:
        """Something may yet come of it."""
        return self.open or self.awaits_checks

    @property
    def awaits_gates(self) -> bool:
        """Nothing is built before the Critic has read it."""
        return self.awaits_checks and self.review is not None

    @property
    def passed(self) -> bool:
        return self.gated is not None and not self.refusal

    @property
    def fate(self) -> str:
        if self.cancelled or not self.finished:
            return f"cancelled, as {self.cancelled}" if self.cancelled else "under way"
        gates = ", ".join(f"{gate.name} {gate.detail}".strip() for gate in self.gated.gates) if self.gated else ""
        waiting = "its patch awaits checks" if self.awaits_checks else ""
        patch = f"its patch passed the gates: {gates}" if self.passed else waiting
        escalation = self.finished.escalation and f"it needs a person: {self.finished.escalation}"
        said = (self.finished.title, self.finished.error, self.refusal, patch, escalation)
        return "; ".join(filter(None, said)) or "done"
