"""Everything that can be said in a campaign's log.

Nodes, trials, comparisons, proposals, motions, checks and tasks are numbered from 0 in log order. The event that
makes one states its number, so a decision made twice is void the second time.
"""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from arbor_schemas.actions import Action, Assignment, Brief, Domain, Score
from arbor_schemas.causes import Diagnosis, Opinion
from arbor_schemas.lessons import Lesson, Observation, Prior
from arbor_schemas.measurements import Measurement
from arbor_schemas.members import Revocation, Role
from arbor_schemas.model import Model
from arbor_schemas.settings import Change, Region, Settings, Value
from arbor_schemas.spec import Spec
from arbor_schemas.survey import Survey

PROTOCOL = 1

Purpose = Literal["calibrate", "profile", "screen", "confirm", "final", "reproduce", "check"]
StopReason = Literal["converged", "time", "launches", "stopped", "failed"]
Method = Literal[1, 2]
Id = Annotated[int, Field(ge=0)]


class Event(Model):
    roles: ClassVar[tuple[Role, ...]]  # who may say it


class Gain(Model):
    """How many times better, with an interval."""

    ratio: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.ratio:.2f}x ({self.low:.2f} to {self.high:.2f})"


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
    inputs: dict[str, str] = Field(default_factory=dict)  # artifacts: `prompts`, `questions`, `knowledge`, `source`
    fleet: bool = False  # the services run elsewhere, so a host that cannot serve it is no reason to fail
    revoked: tuple[str, ...] = ()  # the keys of those who had left by then


class KnowledgeImported(Event):
    """The only event of a log of its own."""

    roles = ("operator",)
    root_key: str
    artifact: str


class MemberRevoked(Event):
    """Counts from its position. Besides in each running campaign, it is said in a log that holds nothing else."""

    roles = ("operator",)
    root_key: str
    revocation: Revocation


class StopRequested(Event):
    roles = ("operator",)
    now: bool = False  # without confirming or comparing what was found


class CampaignResumed(Event):
    """Ends a pause. The time since the previous event is not charged to the budget."""

    roles = ("operator",)


# Any service


class WorkClaimed(Event):
    roles = ("orchestrator", "critic", "profiler", "specialist")
    work: str  # `orchestrator` or `critic` for a seat, `survey`, or `node/N`, `trial/N`, `task/N` or `gate/N`
    replaces: int | None = None  # position of the claim that is taken over
    devices: tuple[str, ...] = ()  # that a trial will have to itself


class TokensReserved(Event):
    roles = ("orchestrator", "critic", "specialist")
    call: str
    tokens: Id  # the most that the call can take


class ModelCalled(Event):
    roles = ("orchestrator", "critic", "specialist")
    call: str
    purpose: str
    model: str
    transcript: str  # artifact: the request and the answer
    input_tokens: Id = 0
    cached_tokens: Id = 0  # of those
    output_tokens: Id = 0
    error: str = ""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


# Profilers


class HostSurveyed(Event):
    roles = ("profiler",)
    survey: Survey | None = None
    error: str = ""  # why there is none


class DevicesOffered(Event):
    """By each profiler that has looked at the campaign. It holds until the Orchestrator finds that one gone."""

    roles = ("profiler",)
    devices: tuple[str, ...] = ()  # named alike by every profiler that can reach them
    slots: int = Field(default=1, ge=1, le=1024)  # launches of the original that fit on them side by side
    obstacle: str = ""  # why it has none to offer


class TrialFinished(Event):
    roles = ("profiler",)
    trial: Id
    measurement: Measurement


class Gate(Model):
    name: str  # compiles, matches, wins or survives
    passed: bool
    detail: str = ""


class PatchGated(Event):
    roles = ("profiler",)
    task: Id
    gates: tuple[Gate, ...] = Field(min_length=1)  # up to the first that failed
    speedup: float | None = None  # in the micro-benchmark


# Specialists


class SpecialistAnnounced(Event):
    roles = ("specialist",)
    name: str = Field(min_length=1, max_length=64)
    domains: tuple[Domain, ...] = Field(min_length=1)
    capacity: int = Field(default=1, ge=1, le=16)  # tasks at once


class TaskProgressed(Event):
    roles = ("specialist",)
    task: Id
    finding: str


class TaskFinished(Event):
    roles = ("specialist",)
    task: Id
    title: str = ""
    summary: str = ""
    patch: str | None = None  # artifact: a diff against the source, as patched when the task was opened
    settings: Settings = Field(default_factory=dict)
    sign: str = ""
    escalation: str = ""
    error: str = ""


class ActionsOffered(Event):
    roles = ("specialist", "critic", "orchestrator")
    source: str  # such as `playbook`; each speaks once for an epoch
    epoch: Id
    actions: tuple[Action, ...]
    notes: tuple[str, ...] = ()  # what was left alone, and why
    assignments: tuple[Assignment, ...] = ()  # for specialists


class ChangeBuilt(Event):
    roles = ("specialist",)
    node: Id
    change: Change


# The Orchestrator


class KnowledgeRecalled(Event):
    roles = ("orchestrator",)
    sources: dict[str, float]  # campaigns, and how similar each is
    priors: tuple[Prior, ...]
    observations: tuple[Observation, ...] = ()  # of the most similar


class LessonsDistilled(Event):
    roles = ("orchestrator",)
    lessons: tuple[Lesson, ...]


class TaskOpened(Event):
    roles = ("orchestrator",)
    task: Id
    specialist: str
    domain: Domain
    goal: str
    seconds: float


class TaskCancelled(Event):
    roles = ("orchestrator",)
    task: Id
    reason: str


class SpecialistLeft(Event):
    roles = ("orchestrator",)
    name: str


class ProfilerLeft(Event):
    roles = ("orchestrator",)
    process: str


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
    method: Method = 1  # how its launches become an interval; see `evidence`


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
    profile_above: float | None = None  # a score over this earns a profile, once all else has been measured
    send_seconds: float | None = None  # the timed run sends no new request after this long
    requests: int | None = Field(default=None, ge=1)  # in the timed run, where that is fewer than the workload's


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
    effects: tuple[Lesson, ...] = ()  # of each setting that is handed back
    untried: dict[str, tuple[Value, ...]] = Field(default_factory=dict)  # the user's own values, by setting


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
    opinion: Opinion | None = None
    inert: tuple[str, ...] = ()  # settings that never took effect, so the launch says nothing of them


class PatchReviewed(Event):
    roles = ("critic",)
    task: Id
    objection: str = ""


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
