"""Every kind of event in a campaign's log, grouped by the role that writes it.

Nodes, trials, comparisons, proposals, motions, checks and tasks are numbered from 0 in log order. The event that
creates one states its number, so a decision that is written twice is void the second time.

To add an event:

1. Subclass `Event` here. Name it in the past tense, and give it a docstring and the `roles` that may write it. Its
   subject, its JSON Schema and its place in the AsyncAPI document follow from the class.
2. Write its rule in `protocol/rules/`, and list the rule in `protocol/rules/table.py`. A rule checks that the event is
   allowed, and returns the next `State`.
3. Return the event from the `decide` function of the service that writes it.

Released versions treat an unknown event as void, and a stored log must always fold to the same tree. So a new event
needs a new protocol version, and stays void in the earlier ones. A new field with a default needs no new version,
but one in the spec must be listed in `format_1.py`.

A campaign starts at protocol 1, since released specialists refuse any other. Its first `CampaignSteered` makes it 2.
"""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, model_validator

from arbor_schemas import format_1
from arbor_schemas.actions import Action, Assignment, Brief, Domain, Score
from arbor_schemas.causes import Diagnosis, Opinion
from arbor_schemas.lessons import Lesson, Observation, Prior
from arbor_schemas.measurements import Measurement
from arbor_schemas.members import Revocation, Role
from arbor_schemas.model import Model
from arbor_schemas.settings import Change, Region, Settings, Value, describe
from arbor_schemas.spec import Serve, Spec
from arbor_schemas.survey import Survey
from arbor_schemas.telemetry import GpuStatus
from arbor_schemas.units import format_duration

PROTOCOL = 1  # at a campaign's start
STEERED_PROTOCOL = 2

Purpose = Literal["calibrate", "profile", "screen", "confirm", "final", "reproduce", "check"]
StopReason = Literal["converged", "time", "launches", "stopped", "failed"]
Method = Literal[1, 2]
Id = Annotated[int, Field(ge=0)]
Loads = tuple[Annotated[float, Field(gt=0)], ...]  # concurrencies, or rates


class Event(Model):
    roles: ClassVar[tuple[Role, ...]]  # who may write it

    def stored_body(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


class Gain(Model):
    """How many times better one configuration is than another, with a confidence interval."""

    ratio: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.ratio:.2f}x ({self.low:.2f} to {self.high:.2f})"


class Part(Model):
    """A further command of a frontier's result, for the loads of its comparison with the original."""

    comparison: Id
    trials: tuple[Id, ...]
    gain: Gain


class Finding(Model):
    """One problem that the Critic found in a trial."""

    rule: str  # the guardrail or the cause of failure, such as `warm_cache`
    detail: str  # for people; no decision reads it
    setting: str = ""  # for the rule `inert`: the setting that had no effect
    log_text: str = ""  # for the rule `inert`: the server's warning, or the text that it should have logged


# The operator


class CampaignStarted(Event):
    """The first event of a campaign: the campaign file, the random seed and the deployment's root key."""

    roles = ("operator",)
    protocol: int = PROTOCOL
    root_key: str
    spec: Spec
    seed: int
    inputs: dict[str, str] = Field(default_factory=dict)  # artifacts: `prompts`, `questions`, `knowledge`, `source`
    fleet: bool = False  # the services run elsewhere, so a host that cannot serve it is no reason to fail
    revoked: tuple[str, ...] = ()  # the keys that were revoked before the start
    mode: Literal["tune", "bench", "compare"] = "tune"  # the last two only measure
    url: str | None = None  # for `bench`: a server that is already running, in place of `spec.serve.command`
    rival: Serve | None = None  # for `compare`: the command that is set against `spec.serve`
    repeats: int = Field(default=1, ge=1)  # the launches of a `bench`, or the pairs of a `compare`

    def stored_body(self) -> dict[str, Any]:
        """Format 1 is kept out of a `bench` or a `compare`, which it would take for a search."""
        body = super().stored_body()
        return body | format_1.store_spec(self.spec) if self.mode == "tune" else body

    @model_validator(mode="before")
    @classmethod
    def _restore_spec(cls, body: object) -> object:
        return format_1.restore_spec(body)


class KnowledgeImported(Event):
    """Knowledge from another deployment was imported. This is the only event in a log of its own."""

    roles = ("operator",)
    root_key: str
    artifact: str


class MemberRevoked(Event):
    """A member's key is void from here on. Written to each running campaign, and to a log of revocations."""

    roles = ("operator",)
    root_key: str
    revocation: Revocation


class StopRequested(Event):
    """The user asked the campaign to end its search and hand back a result."""

    roles = ("operator",)
    now: bool = False  # end at once, without confirming what was found


class CampaignResumed(Event):
    """The user resumed the campaign. The time since the previous event is not charged to the budget."""

    roles = ("operator",)


class CampaignSteered(Event):
    """The user amended the campaign: more budget, another accuracy limit, or settings to try or to ban."""

    roles = ("operator",)
    seconds: float = Field(default=0, ge=0)  # added to the time budget
    launches: int = Field(default=0, ge=0, le=10**6)  # added to the launches
    max_kl: float | None = Field(default=None, ge=0)  # replaces `goal.accuracy.max_kl`
    tries: tuple[Annotated[Settings, Field(min_length=1)], ...] = ()  # one launch each, on the best so far
    bans: tuple[str, ...] = ()  # settings or single values, written as in `goal.frozen`
    reopen: bool = False  # a finished campaign goes on; without this, a steering after the result is void
    revoked: tuple[str, ...] = ()  # with `reopen`: the keys revoked so far, since a finished campaign is told of none

    def __str__(self) -> str:
        parts = [f"try {describe(settings)}" for settings in self.tries] + [f"ban {ban}" for ban in self.bans]
        if self.seconds:
            parts.append(f"{format_duration(self.seconds)} more")
        if self.launches:
            parts.append(f"{self.launches} more {'launch' if self.launches == 1 else 'launches'}")
        if self.max_kl is not None:
            parts.append(f"a KL limit of {self.max_kl:g}")
        return "; ".join(parts)


# Any service


class WorkClaimed(Event):
    """A process took a piece of work, or a voter's seat. Only the current holder's results count."""

    roles = ("orchestrator", "critic", "profiler", "specialist")
    work: str  # `orchestrator` or `critic` for a seat, `survey`, or `node/N`, `trial/N`, `task/N` or `gate/N`
    replaces: int | None = None  # position of the claim that is taken over
    devices: tuple[str, ...] = ()  # for a trial: the devices that it has to itself


class TokensReserved(Event):
    """Tokens and their price were set aside from the budget, before a call to a language model."""

    roles = ("orchestrator", "critic", "specialist")
    call: str
    tokens: Id  # the most that the call can take
    microdollars: Id | None = None  # the most that it can cost, in millionths of a US dollar


class ModelCalled(Event):
    """A call to a language model ended. The tokens that it used, and their cost, replace its reservation."""

    roles = ("orchestrator", "critic", "specialist")
    call: str
    purpose: str
    model: str
    transcript: str  # artifact: the request and the answer
    input_tokens: Id = 0
    cached_tokens: Id = 0  # included in the input tokens
    cache_write_tokens: Id = 0  # included in the input tokens
    output_tokens: Id = 0
    microdollars: Id | None = None  # its cost, in millionths of a US dollar
    estimated: bool = False  # the cost rests on an assumed price, or the call broke off before it reported its tokens
    stop_reason: str = ""  # as the API gave it
    error: str = ""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


# Profilers


class HostSurveyed(Event):
    """A profiler described the engine, the model and the hardware, or reported why it could not."""

    roles = ("profiler",)
    survey: Survey | None = None
    error: str = ""  # why there is no survey


class DevicesOffered(Event):
    """A profiler listed the devices on which it can run trials. It stands until its next offer, or `ProfilerLeft`."""

    roles = ("profiler",)
    devices: tuple[str, ...] = ()  # named alike by every profiler that can reach them
    slots: int = Field(default=1, ge=1, le=1024)  # launches of the original that fit on the devices side by side
    obstacle: str = ""  # why the profiler has no devices to offer
    gpus: tuple[GpuStatus, ...] = ()  # all that the campaign may use on this host, whether idle or occupied


class TrialFinished(Event):
    """A profiler launched the server for a trial, and reported the raw measurements or the failure."""

    roles = ("profiler",)
    trial: Id
    measurement: Measurement


class Gate(Model):
    """The outcome of one check on a patch."""

    name: str  # compiles, matches, wins or survives
    passed: bool
    detail: str = ""


class PatchGated(Event):
    """A profiler built a task's patch and ran the checks that come before any launch."""

    roles = ("profiler",)
    task: Id
    gates: tuple[Gate, ...] = Field(min_length=1)  # up to the first that failed
    speedup: float | None = None  # in the micro-benchmark
    won: bool | None = None  # whether a micro-benchmark showed it to be faster; None if none timed it


# Specialists


class SpecialistAnnounced(Event):
    """A specialist joined the campaign, and can take tasks in these domains."""

    roles = ("specialist",)
    name: str = Field(min_length=1, max_length=64)
    domains: tuple[Domain, ...] = Field(min_length=1)
    capacity: int = Field(default=1, ge=1, le=16)  # tasks at once


class TaskProgressed(Event):
    """A specialist shared a finding or saved its edits during a task, or a profiler launched the server for it."""

    roles = ("specialist", "profiler")
    task: Id
    finding: str
    launch: bool = False  # only from a profiler: it is about to launch the server for the workbench's `workload`
    edits: str | None = None  # artifact, only from a specialist: its diff so far, in case it never ends the task


class TaskFinished(Event):
    """A specialist ended a task with a patch, settings to try, a request for a person's help, or an error."""

    roles = ("specialist",)
    task: Id
    title: str = ""
    summary: str = ""
    patch: str | None = None  # artifact: a diff against the source, as patched when the task was opened
    settings: Settings = Field(default_factory=dict)
    sign: str = ""  # text that the server logs when the patch has taken effect
    escalation: str = ""  # what the specialist needs a person for
    microbench: str | None = None  # artifact: the specialist's `Microbench` for its patch
    unfinished: str | None = None  # artifact: its edits so far, if it ended without handing them in
    rejected: dict[str, str] = Field(default_factory=dict)  # settings that will not be tried, each with the reason
    error: str = ""


class ActionsOffered(Event):
    """Actions were proposed for the search to try on the current baseline."""

    roles = ("specialist", "critic", "orchestrator")
    source: str  # such as `playbook`; a source makes one offer in each epoch
    epoch: Id
    actions: tuple[Action, ...]
    notes: tuple[str, ...] = ()  # what was not offered, and why
    assignments: tuple[Assignment, ...] = ()  # for specialists


class ChangeBuilt(Event):
    """A specialist turned a node's brief into a concrete change of settings, ready to launch."""

    roles = ("specialist",)
    node: Id
    change: Change


# The Orchestrator


class KnowledgeRecalled(Event):
    """The Orchestrator drew priors for this search from similar earlier campaigns."""

    roles = ("orchestrator",)
    sources: dict[str, float]  # campaigns, and how similar each is
    priors: tuple[Prior, ...]
    observations: tuple[Observation, ...] = ()  # from the most similar campaigns


class LessonsDistilled(Event):
    """The Orchestrator recorded what each setting did, for the knowledge base."""

    roles = ("orchestrator",)
    lessons: tuple[Lesson, ...]


class TaskOpened(Event):
    """The Orchestrator gave a specialist a goal, and a time limit."""

    roles = ("orchestrator",)
    task: Id
    specialist: str
    domain: Domain
    goal: str
    seconds: float
    retries: Id | None = None  # an earlier task: this one starts from its patch or unfinished edits, and is told why


class TaskCancelled(Event):
    """The Orchestrator gave up on a task, or on the checks of its patch."""

    roles = ("orchestrator",)
    task: Id
    reason: str


class SpecialistLeft(Event):
    """A specialist stopped answering. Its open tasks are cancelled."""

    roles = ("orchestrator",)
    name: str


class ProfilerLeft(Event):
    """A profiler stopped answering. Its devices are no longer on offer."""

    roles = ("orchestrator",)
    process: str


class NodeOpened(Event):
    """The Orchestrator chose what to try next, and added it to the tree under a parent node."""

    roles = ("orchestrator",)
    node: Id
    parent: Id
    brief: Brief
    scores: tuple[Score, ...] = ()  # one for each step of the choice
    rivals: tuple[Score, ...] = ()  # the best of the actions that were not chosen
    reason: str = ""
    loads: Loads = ()  # it is opened after the search, to be proved as a frontier's part for these loads
    pairs: int = Field(default=1, ge=1)  # with `loads`: in its proof
    stop_reason: StopReason | None = None  # with `loads`: why the search ended
    answers_try: Id | None = None  # among all the tries of the campaign's steerings, from 0


class NodeClosed(Event):
    """The Orchestrator abandoned a node, and with it the open nodes below."""

    roles = ("orchestrator",)
    node: Id
    outcome: Literal["reverted", "crashed"]
    reason: str


class ComparisonOpened(Event):
    """Paired launches were planned: a node against the baseline, or finally the baseline against the original."""

    roles = ("orchestrator",)
    comparison: Id
    purpose: Literal["confirm", "final"]
    node: Id
    pairs: int = Field(ge=1)  # the most that count; fixed before any is measured
    stop_reason: StopReason | None = None  # why the search ended, for a final comparison
    method: Method = 1  # how its launches become an interval; see `analysis/evidence.py`
    loads: Loads = ()  # of a frontier's part: it is confirmed against the original, at these loads only


class TrialOrdered(Event):
    """The Orchestrator asked for one launch of a node's configuration, and said what to measure."""

    roles = ("orchestrator",)
    trial: Id
    node: Id
    purpose: Purpose
    seed: int  # of the prompts; the two arms of a pair share it
    seconds: float  # the profiler gives up after this long
    comparison: Id | None = None
    motion: Id | None = None  # the disputed motion whose fault this trial reproduces
    check: Id | None = None  # the check that this trial answers
    probe: bool = False  # check accuracy; the original's first probe records the reference
    thorough: bool = False  # also score the task, where the campaign has one
    sweep: bool = False  # also run at the other concurrencies of `workload.sweep`
    floor: float | None = None  # a score under this is a clear loss: skip what follows the first run
    profile_above: float | None = None  # a score over this earns a profile, once all else has been measured
    send_seconds: float | None = None  # the timed run sends no new request after this long
    requests: int | None = Field(default=None, ge=1)  # in the timed run, where that is fewer than the workload's
    soak_seconds: float | None = None  # after the checks, keep up the load for at least this long
    max_soak_seconds: float | None = None  # and for up to this long, until the KV cache has been filled
    pattern: int | None = None  # the seed of the lengths and arrival times, where that is not `seed`
    start_load: float | None = Field(default=None, gt=0)  # where the search for capacity begins
    loads: Loads = ()  # measure these load points, and search for none
    point_factor: int = Field(default=1, ge=1, le=100)  # times as many requests as a load point usually counts
    point_seconds: float | None = None  # a load point counts fewer requests, if they would take longer than this
    trim_loads: bool = False  # end the curve where the server's reach does; see `analysis/reach.py`
    startup_allowance: float = 0  # seconds beyond `seconds`, for a start that is still compiling or downloading


class TrialCancelled(Event):
    """The Orchestrator withdrew a trial that had not been measured yet."""

    roles = ("orchestrator",)
    trial: Id
    reason: str


class KeepProposed(Event):
    """The Orchestrator proposed to make a confirmed node the new baseline. The Critic must approve."""

    roles = ("orchestrator",)
    proposal: Id
    comparison: Id
    trials: tuple[Id, ...]
    gain: Gain
    steerings: Id = 0  # how many its author has honoured; it is void unless that is all of them


class ResultProposed(Event):
    """The Orchestrator proposed to end the campaign and hand back a node. The Critic must approve."""

    roles = ("orchestrator",)
    proposal: Id
    node: Id  # to hand back: the baseline, or 0 for the original
    comparison: Id | None = None
    trials: tuple[Id, ...] = ()
    gain: Gain | None = None
    stop_reason: StopReason
    message: str = ""
    effects: tuple[Lesson, ...] = ()  # the effect of each setting that is handed back
    untried: dict[str, tuple[Value, ...]] = Field(default_factory=dict)  # values of the user's knobs never launched
    parts: tuple[Part, ...] = ()  # of a frontier: further commands, each for a range of loads
    ceded_loads: Loads = ()  # of a frontier: `node` is not handed back for these; a part or the original serves them
    steerings: Id = 0  # as in `KeepProposed`

    @property
    def all_trials(self) -> tuple[int, ...]:
        """Its own evidence, and then its parts'."""
        return (*self.trials, *(trial for part in self.parts for trial in part.trials))


class MotionAccepted(Event):
    """The Orchestrator accepted the Critic's motion, so its constraint or rollback takes effect."""

    roles = ("orchestrator",)
    motion: Id


class MotionDisputed(Event):
    """The Orchestrator doubted a motion. The fault is run again, and the motion lapses if that run is clean."""

    roles = ("orchestrator",)
    motion: Id
    reason: str


# The Critic


class TrialReviewed(Event):
    """The Critic's verdict on a trial: `faulty` blames the measurement; `harmful` and `crashed` blame the change."""

    roles = ("critic",)
    trial: Id
    verdict: Literal["sound", "faulty", "harmful", "crashed"]
    findings: tuple[Finding, ...] = ()
    diagnosis: Diagnosis | None = None
    opinion: Opinion | None = None
    inert: tuple[str, ...] = ()  # settings that never took effect, so the launch says nothing of them


class TrialRejudged(Event):
    """The Critic changed its verdict on a trial, since the user changed the accuracy limit. Only in protocol 2."""

    roles = ("critic",)
    trial: Id
    verdict: Literal["sound", "harmful"]
    findings: tuple[Finding, ...] = ()


class PatchReviewed(Event):
    """The Critic read a task's patch. With an objection, the patch is never built."""

    roles = ("critic",)
    task: Id
    objection: str = ""
    failed: bool = False  # the model gave no usable review: `objection` says why, and nothing against the patch


class CheckRequested(Event):
    """The Critic asked to repeat a failed trial without some of its settings, to find the one at fault."""

    roles = ("critic",)
    check: Id
    trial: Id
    without: tuple[str, ...]
    reason: str


class CampaignPaused(Event):
    """The host needs a person's attention. Nothing is launched, and no time is charged, until a resume."""

    roles = ("critic",)
    evidence: tuple[Id, ...]  # trials
    reason: str


class ProposalApproved(Event):
    """The Critic approved a keep or the result on the same trials, so the proposal takes effect."""

    roles = ("critic",)
    proposal: Id
    trials: tuple[Id, ...]
    steerings: Id = 0  # as in `KeepProposed`


class ProposalRefused(Event):
    """The Critic vetoed a keep or the result, or asked for it to be measured again."""

    roles = ("critic",)
    proposal: Id
    evidence: tuple[Id, ...]  # trials
    reason: str
    retest: bool = False  # discard the evidence and measure again, instead of ending the comparison


class MotionRaised(Event):
    """The Critic proposed to forbid a region of settings, to roll back a keep, or both."""

    roles = ("critic",)
    motion: Id
    region: Region = ()
    rollback: Id | None = None  # the kept node
    evidence: tuple[Id, ...]  # trials
    reproduce: Id  # the trial in the evidence to run again, if the motion is disputed
    reason: str


class MotionWithdrawn(Event):
    """The Critic dropped an undecided motion, or lifted the constraint of an accepted one."""

    roles = ("critic",)
    motion: Id
    reason: str


EVENTS: dict[str, type[Event]] = {kind.__name__: kind for kind in Event.__subclasses__()}
