"""Ideas for the search, and the record of why one was chosen."""

from typing import Literal

from pydantic import Field

from arbor_schemas.model import Model
from arbor_schemas.profiles import Category, Phase
from arbor_schemas.settings import Settings, Value, describe

Domain = Literal["framework", "kernel", "compiler", "communication", "dispatch"]


class Action(Model):
    """Give one setting one value. The figures are priors: outcomes soon outweigh them."""

    key: str
    value: Value
    needs: Settings = Field(default_factory=dict)  # prerequisites, set with it
    category: str
    domain: Domain = "framework"
    why: str = ""
    speedup: float = Field(default=0, gt=-1)  # expected, as a fraction: of its target, else of the whole
    target: Category | Phase | None = None  # the part of the profile that it speeds up
    opens_at: float = Field(default=0, ge=0, le=1)  # the share of the target from which it is worth a launch
    accuracy_risk: float = Field(default=0.03, gt=0, lt=1)
    crash_risk: float = Field(default=0.03, gt=0, lt=1)
    prepare_seconds: float = Field(default=0, ge=0)
    sign: str = ""  # text that the server logs when this is at work

    @property
    def settings(self) -> Settings:
        return {self.key: self.value, **self.needs}

    @property
    def name(self) -> str:
        return describe(self.settings)


class Score(Model):
    """The terms of h(a) for one action."""

    action: str
    gain: float  # g
    cost: float  # c, in launches of the original
    accuracy_risk: float  # r_acc
    crash_risk: float  # r_crash
    gap: float  # m_gap
    exploration: float  # C * sqrt(ln max(N, 2) / (1 + n_cat))

    @property
    def promise(self) -> float:
        return self.gain / self.cost * (1 - self.accuracy_risk) * (1 - self.crash_risk) * self.gap

    @property
    def h(self) -> float:
        return self.promise + self.exploration


class Assignment(Model):
    domain: Domain
    goal: str


class Brief(Model):
    """What a specialist is asked to build. The campaign's log holds the rest of its context."""

    domain: Domain = "framework"
    actions: tuple[Action, ...] = ()  # several are screened in one launch
    undo: tuple[str, ...] = ()  # settings to return to the user's own
    lessons: tuple[str, ...] = ()  # of similar campaigns, on these actions

    def applied_to(self, settings: Settings) -> Settings:
        wanted = {key: value for key, value in settings.items() if key not in self.undo}
        for action in self.actions:
            wanted |= action.settings
        return wanted
