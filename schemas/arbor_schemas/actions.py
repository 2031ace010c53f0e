"""The actions that the search can try, and the scores by which it chooses among them."""

from typing import Literal

from pydantic import Field

from arbor_schemas.model import Model
from arbor_schemas.profiles import Category, Phase
from arbor_schemas.settings import Settings, Value, describe

Domain = Literal["framework", "kernel", "compiler", "communication", "dispatch"]
Symptom = Literal["full_cache", "queue", "shared_prefixes", "accepted_drafts", "rejected_drafts"]


class Action(Model):
    """An idea to try: give one setting one value. Its figures are priors, which measurements soon outweigh."""

    key: str
    value: Value
    needs: Settings = Field(default_factory=dict)  # other settings that this one requires
    category: str
    domain: Domain = "framework"
    why: str = ""
    speedup: float = Field(default=0, gt=-1)  # expected fraction of the target's time, or of all time without one
    target: Category | Phase | None = None  # the part of the profile that it speeds up
    opens_at: float = Field(default=0, ge=0, le=1)  # worth a launch once the target takes this share of the time
    symptom: Symptom | None = None  # where the engine's metrics show it, its strength counts as the target's share
    accuracy_risk: float = Field(default=0.03, gt=0, lt=1)
    crash_risk: float = Field(default=0.03, gt=0, lt=1)
    prepare_seconds: float = Field(default=0, ge=0)
    sign: str = ""  # text that the server logs when the setting has taken effect

    @property
    def settings(self) -> Settings:
        return {self.key: self.value, **self.needs}

    @property
    def name(self) -> str:
        return describe(self.settings)


class Score(Model):
    """The terms of the paper's heuristic h(a), its equation 1, for one action."""

    action: str
    gain: float  # g
    cost: float  # c, in launches of the original
    accuracy_risk: float  # r_acc
    crash_risk: float  # r_crash
    gap: float  # m_gap
    exploration: float  # C * sqrt(ln max(N, 2) / (1 + n_cat))

    @property
    def exploitation(self) -> float:
        """The exploitation term: the expected gain for its cost, discounted by the risks."""
        return self.gain / self.cost * (1 - self.accuracy_risk) * (1 - self.crash_risk) * self.gap

    @property
    def h(self) -> float:
        return self.exploitation + self.exploration


class Assignment(Model):
    """A goal that a specialist of this domain could be given as a task."""

    domain: Domain
    goal: str


class Brief(Model):
    """What a specialist is asked to build. The campaign's log holds the rest of its context."""

    domain: Domain = "framework"
    actions: tuple[Action, ...] = ()  # several are screened in one launch
    undo: tuple[str, ...] = ()  # settings to reset to the user's own values
    lessons: tuple[str, ...] = ()  # what similar campaigns learned about these actions

    def applied_to(self, settings: Settings) -> Settings:
        wanted = {key: value for key, value in settings.items() if key not in self.undo}
        for action in self.actions:
            wanted |= action.settings
        return wanted
