"""Everything that can be said in a campaign's log.

Nodes, trials, comparisons, proposals, motions and checks are numbered from 0 in log order. The event that makes one
states its number, so a decision made twice is void the second time.
"""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from arbor_schemas.actions import Action, Brief, Score
from arbor_schemas.causes import Diagnosis
from arbor_schemas.lessons import Lesson, Prior
from arbor_schemas.measurements import Measurement
from arbor_schemas.model import Model
from arbor_schemas.settings import Change, Region
from arbor_schemas.spec import Spec
from arbor_schemas.survey import Survey

PROTOCOL = 1

Role = Literal["operator", "orchestrator", "critic", "profiler", "specialist"]
Purpose = Literal["calibrate", "profile", "screen", "confirm", "final", "reproduce", "check"]
StopReason = Literal["converged", "time", "launches", "stopped", "failed"]
Id = Annotated[int, Field(ge=0)]


class Event(Model):
    roles: ClassVar[tuple[Role, ...]]  # who may say it


class Gain(Model):
    """How many times better, with an interval."""

    ratio: float
    low: float
    high: float


class Finding(Model):
    rule: str
    detail: str


# The operator


class CampaignStarted(Event):
    roles = ("operator",)
    protocol: int = PROTOCOL
    root_key: str
    spec: Spec
    seed: int
    inputs: dict[str, str] = Field(default_factory=dict)  # artifacts: `prompts`, `questions` and `knowledge`


class KnowledgeImported(Event):
    """The only event of a log of its own."""

    roles = ("operator",)
    root_key: str
    artifact: str


class StopRequested(Event):
    roles = ("operator",)
    now: bool = False  # without confirming or comparing what was found


class CampaignResumed(Event):
    """Ends a pause. The time since the previous event is not charged to the budget."""

    roles = ("operator",)


# Any service


class WorkClaimed(Event):
    roles = ("orchestrator", "critic", "profiler", "specialist")
    work: str  # `orchestrator` or `critic` for a seat, `survey`, `node/N` or `trial/N`
    replaces: int | None = None  # position of the claim that is taken over


# Profilers


class HostSurveyed(Event):
    roles = ("profiler",)
    survey: Survey | None = None
    error: str = ""  # why there is none


class TrialFinished(Event):
    roles = ("profiler",)
    trial: Id
    measurement: Measurement


# Specialists


class ActionsOffered(Event):
    roles = ("specialist", "critic", "orchestrator")
    source: str  # such as `playbook`; each speaks once for an epoch
    epoch: Id
    actions: tuple[Action, ...]
    notes: tuple[str, ...] = ()  # what was left alone, and why


class ChangeBuilt(Event):
    roles = ("specialist",)
    node: Id
    change: Change


# The Orchestrator


class KnowledgeRecalled(Event):
    roles = ("orchestrator",)
    sources: dict[str, float]  # campaigns, and how similar each is
    priors: tuple[Prior, ...]


class LessonsDistilled(Event):
    roles = ("orchestrator",)
    lessons: tuple[Lesson, ...]


class NodeOpened(Event):
    roles = ("orchestrator",)
    node: Id
    parent: Id
    brief: Brief
    scores: tuple[Score, ...] = ()  # one for each step of the choice
    rivals: tuple[Score, ...] = ()
    reason: str = ""


class NodeClosed(Event):
    roles = ("orchestrator",)
    node: Id
    outcome: Literal["reverted", "crashed"]
    reason: str


class ComparisonOpened(Event):
    """`confirm` sets a node against the baseline; `final` sets the baseline against the original."""

    roles = ("orchestrator",)
    comparison: Id
    purpose: Literal["confirm", "final"]
    node: Id
    pairs: int = Field(ge=1)  # at most, and fixed before any of them is seen
    stop_reason: StopReason | None = None  # why the search ended, for a final comparison


class TrialOrdered(Event):
    roles = ("orchestrator",)
    trial: Id
    node: Id
    purpose: Purpose
    seed: int  # of the prompts; the two arms of a pair share it
    seconds: float  # the profiler gives up after this long
    comparison: Id | None = None
    motion: Id | None = None  # that this reproduces
    check: Id | None = None  # that this answers
    probe: bool = False  # check accuracy; the original's first probe records the reference
    thorough: bool = False  # also score the task, where the campaign has one
    sweep: bool = False
    floor: float | None = None  # a score under this is a clear loss: skip what follows the first run


class TrialCancelled(Event):
    roles = ("orchestrator",)
    trial: Id
    reason: str


class KeepProposed(Event):
    roles = ("orchestrator",)
    proposal: Id
    comparison: Id
    trials: tuple[Id, ...]
    gain: Gain


class ResultProposed(Event):
    roles = ("orchestrator",)
    proposal: Id
    node: Id  # to hand back: the baseline, or 0 for the original
    comparison: Id | None = None
    trials: tuple[Id, ...] = ()
    gain: Gain | None = None
    stop_reason: StopReason
    message: str = ""


class MotionAccepted(Event):
    roles = ("orchestrator",)
    motion: Id


class MotionDisputed(Event):
    roles = ("orchestrator",)
    motion: Id
    reason: str


# The Critic


class TrialReviewed(Event):
    """`faulty` blames the measurement, which no longer stands; `harmful` and `crashed` blame the change."""

    roles = ("critic",)
    trial: Id
    verdict: Literal["sound", "faulty", "harmful", "crashed"]
    findings: tuple[Finding, ...] = ()
    diagnosis: Diagnosis | None = None
    inert: tuple[str, ...] = ()  # settings that never took effect, so the launch says nothing of them


class CheckRequested(Event):
    """An experiment, to find what a failure hangs on: that trial again, without some of its settings."""

    roles = ("critic",)
    check: Id
    trial: Id
    without: tuple[str, ...]
    reason: str


class CampaignPaused(Event):
    """A person is needed. Nothing is launched, and no time is charged, until the operator resumes."""

    roles = ("critic",)
    evidence: tuple[Id, ...]  # trials
    reason: str


class ProposalApproved(Event):
    roles = ("critic",)
    proposal: Id
    trials: tuple[Id, ...]


class ProposalRefused(Event):
    roles = ("critic",)
    proposal: Id
    evidence: tuple[Id, ...]  # trials
    reason: str
    retest: bool = False  # strike the evidence and measure again, instead of ending the comparison


class MotionRaised(Event):
    """To forbid a region, to roll back a keep, or both."""

    roles = ("critic",)
    motion: Id
    region: Region = ()
    rollback: Id | None = None  # the kept node
    evidence: tuple[Id, ...]  # trials
    reproduce: Id  # the one among them to run again
    reason: str


class MotionWithdrawn(Event):
    """Ends an open motion, or lifts the constraint of an accepted one."""

    roles = ("critic",)
    motion: Id
    reason: str


EVENTS: dict[str, type[Event]] = {kind.__name__: kind for kind in Event.__subclasses__()}
