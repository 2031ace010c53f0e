"""What a campaign's log amounts to. Only the fold makes these."""

from dataclasses import dataclass, field
from typing import Literal

from pyrsistent import pmap, pvector
from pyrsistent.typing import PMap, PVector

from arbor_schemas import events as e
from arbor_schemas.actions import Action
from arbor_schemas.lessons import Lesson
from arbor_schemas.measurements import Measurement
from arbor_schemas.model import Record
from arbor_schemas.profiles import Profile
from arbor_schemas.settings import ENV, PREPARE, Change, Settings, describe, inside, same
from arbor_schemas.spec import Spec
from arbor_schemas.survey import Survey
from arbor_schemas.tasks import Call, Member, Task

ROOT = 0
Outcome = Literal["baseline", "open", "kept", "reverted", "crashed", "rolled_back"]


@dataclass(frozen=True)
class Claim:
    position: int
    author: str
    process: str


@dataclass(frozen=True)
class Profiler:
    name: str
    offer: e.DevicesOffered
    since: int  # the first trial after it


@dataclass(frozen=True)
class Node(Record):
    id: int
    parent: int | None
    opened: e.NodeOpened | None = None
    change: Change | None = None  # None until a specialist has built it
    settings: Settings = field(default_factory=dict)  # all the changes on its path
    outcome: Outcome = "open"
    reason: str = ""

    @property
    def title(self) -> str:
        """All that it sets, and not only the step from its parent."""
        if self.opened and self.change is None:
            return describe(self.opened.brief.applied_to(self.settings))
        return describe(self.settings) or "original"


@dataclass(frozen=True)
class Trial(Record):
    order: e.TrialOrdered
    settings: Settings
    epoch: int
    ordered_at: float  # seconds into the campaign
    devices: tuple[str, ...] = ()  # once claimed
    measurement: Measurement | None = None
    review: e.TrialReviewed | None = None
    dropped: str = ""  # why it was cancelled, or struck for a re-test

    @property
    def id(self) -> int:
        return self.order.trial

    @property
    def pending(self) -> bool:
        """Still to be measured or reviewed."""
        return not self.dropped and self.review is None

    @property
    def verdict(self) -> str | None:
        if self.dropped:
            return "faulty"
        return self.review.verdict if self.review else None

    @property
    def rules(self) -> set[str]:
        """That the Critic found it to break."""
        return {finding.rule for finding in self.review.findings} if self.review else set()

    @property
    def fault(self) -> str:
        """Why it was dropped, or what the Critic found."""
        return self.dropped or "; ".join(finding.detail for finding in (self.review.findings if self.review else ()))

    @property
    def condemned(self) -> bool:
        """The Critic blames its change."""
        return self.verdict in ("harmful", "crashed")

    @property
    def stands(self) -> bool:
        return self.verdict == "sound" or self.condemned


@dataclass(frozen=True)
class Comparison(Record):
    id: int
    purpose: Literal["confirm", "final"]
    node: int
    against: int
    pairs: int
    epoch: int
    stop_reason: e.StopReason | None
    method: e.Method = 1
    trials: tuple[int, ...] = ()
    retests: int = 0
    refused: bool = False


@dataclass(frozen=True)
class Proposal(Record):
    event: e.KeepProposed | e.ResultProposed
    status: Literal["open", "approved", "refused", "retest", "lapsed"] = "open"
    reason: str = ""


@dataclass(frozen=True)
class Motion(Record):
    event: e.MotionRaised
    status: Literal["open", "disputed", "accepted", "lapsed", "withdrawn"] = "open"
    lapsed_by: int = -1  # the clean reproduction

    @property
    def undecided(self) -> bool:
        return self.status in ("open", "disputed")


@dataclass(frozen=True)
class State(Record):
    id: str
    started: e.CampaignStarted
    started_at: float
    clock: float  # the broker's time at the last event
    elapsed: float = 0  # seconds charged to the budget until then
    launches: int = 0
    stop: e.StopRequested | None = None
    paused: e.CampaignPaused | None = None
    watched_from: int = 0  # the first trial since a person last saw to the host
    claims: PMap[str, Claim] = field(default_factory=pmap)
    surveyed: e.HostSurveyed | None = None
    profilers: PMap[str, Profiler] = field(default_factory=pmap)  # by process
    recalled: e.KnowledgeRecalled | None = None
    lessons: tuple[Lesson, ...] | None = None
    offers: PVector[e.ActionsOffered] = field(default_factory=pvector)
    nodes: PVector[Node] = field(default_factory=lambda: pvector([Node(ROOT, None, None, {}, {}, "baseline")]))
    trials: PVector[Trial] = field(default_factory=pvector)
    _open: tuple[int, ...] = ()  # these two spare each event a search of all the nodes and trials
    _pending: tuple[int, ...] = ()
    comparisons: PVector[Comparison] = field(default_factory=pvector)
    proposals: PVector[Proposal] = field(default_factory=pvector)
    motions: PVector[Motion] = field(default_factory=pvector)
    checks: PVector[e.CheckRequested] = field(default_factory=pvector)
    specialists: PMap[str, Member] = field(default_factory=pmap)
    tasks: PVector[Task] = field(default_factory=pvector)
    calls: PMap[str, Call] = field(default_factory=pmap)
    keeps: tuple[int, ...] = ()  # the last node of each kept path
    epoch: int = 0  # rises whenever the baseline moves, forwards or back
    reference: str | None = None  # artifact that accuracy is judged against
    result: e.ResultProposed | None = None  # once both voters have sealed it

    @property
    def spec(self) -> Spec:
        return self.started.spec

    @property
    def survey(self) -> Survey | None:
        return self.surveyed.survey if self.surveyed else None

    @property
    def baseline(self) -> int:
        return self.keeps[-1] if self.keeps else ROOT

    @property
    def open_nodes(self) -> list[Node]:
        """Parents come before their children."""
        return [self.nodes[number] for number in self._open]

    @property
    def pending(self) -> list[Trial]:
        return [self.trials[number] for number in self._pending]

    @property
    def offered(self) -> set[str]:
        """The devices that could take a trial."""
        return {device for profiler in self.profilers.values() for device in profiler.offer.devices}

    @property
    def actions(self) -> list[Action]:
        """Everything on offer. A later offer of the same action replaces the earlier."""
        return list({action.name: action for offer in self.offers for action in offer.actions}.values())

    @property
    def open_proposal(self) -> Proposal | None:
        return self.proposals[-1] if self.proposals and self.proposals[-1].status == "open" else None

    @property
    def tokens(self) -> int:
        return sum(call.tokens for call in self.calls.values())

    @property
    def patchable(self) -> bool:
        serve = self.spec.serve
        return (
            serve.source is not None
            and self.survey is not None
            and (self.survey.sandbox or serve.patch_without_sandbox)
        )

    def patches(self, settings: Settings) -> list[str]:
        """Their artifacts, in the order that they apply in."""
        return [task.patch for task in self.tasks if task.patch and settings.get(task.key) is True]

    def profile(self, node: int) -> Profile | None:
        """Of this node, or else of its nearest ancestor that has one. A note that the profiler failed comes last."""
        profiles = {t.order.node: t.measurement.profile for t in self.trials if t.measurement and t.measurement.profile}
        line = [ROOT, *(step.id for step in self.path(node))]
        nearest = [profiles[step] for step in reversed(line) if step in profiles]
        return min(nearest, key=lambda profile: not (profile.categories or profile.phases), default=None)

    def spent(self, now: float) -> float:
        return self.elapsed + (0 if self.result or self.paused else max(0, now - self.clock))

    def path(self, node: int, above: int = ROOT) -> list[Node]:
        """The nodes that lead from `above`, excluded, down to `node`."""
        path = []
        while node != above and (parent := self.nodes[node].parent) is not None:
            path.append(self.nodes[node])
            node = parent
        return path[::-1]

    def effective(self, settings: Settings) -> Settings:
        return {**self.survey.settings, **settings} if self.survey else settings

    def changes(self, settings: Settings) -> Settings:
        """Without what the user's command says anyway."""
        original = self.survey.settings if self.survey else {}
        return {key: value for key, value in settings.items() if not same(original.get(key, False), value)}

    def frozen(self, key: str) -> bool:
        """Whether `goal.frozen` covers this setting. Freezing the model freezes what is prepared from it."""
        names = {self.survey.canonical(name) if self.survey else name for name in self.spec.goal.frozen}
        names |= {ENV + flag.variable for flag in self.survey.flags if flag.names[0] in names} if self.survey else set()
        return key in names or key.partition(".")[0] in names or (key.startswith(PREPARE) and "--model" in names)

    def forbids(self, settings: Settings) -> Motion | None:
        effective = self.effective(settings)
        binding = (motion for motion in self.motions if motion.status == "accepted")
        return next((motion for motion in binding if inside(motion.event.region, effective)), None)

    def check_settings(self, check: e.CheckRequested) -> Settings:
        return {key: value for key, value in self.trials[check.trial].settings.items() if key not in check.without}

    def standing(self, comparison: Comparison) -> tuple[int, ...]:
        return tuple(trial for trial in comparison.trials if self.trials[trial].stands)

    def partner(self, trial: Trial) -> Trial | None:
        """The other arm of its pair."""
        arms = () if trial.order.comparison is None else self.comparisons[trial.order.comparison].trials
        return next((t for n in arms if n != trial.id and (t := self.trials[n]).order.seed == trial.order.seed), None)

    def bound_to(self, trial: Trial) -> tuple[str, ...]:
        """The devices that its partner had. Any difference between two devices would pass for a gain."""
        return partner.devices if (partner := self.partner(trial)) else ()

    def serves(self, process: str) -> bool:
        return process in self.profilers and bool(self.profilers[process].offer.devices)

    def holds(self, work: str, process: str) -> bool:
        return (claim := self.claims.get(work)) is not None and claim.process == process

    def with_node(self, node: Node) -> "State":
        opened = _listed(self._open, node.id, node.outcome == "open")
        return self.replace(nodes=self.nodes.set(node.id, node), _open=opened)

    def with_trial(self, trial: Trial) -> "State":
        return self.replace(
            trials=self.trials.set(trial.id, trial), _pending=_listed(self._pending, trial.id, trial.pending)
        )

    def with_comparison(self, comparison: Comparison) -> "State":
        return self.replace(comparisons=self.comparisons.set(comparison.id, comparison))

    def with_task(self, task: Task) -> "State":
        return self.replace(tasks=self.tasks.set(task.id, task))

    def with_motion(self, motion: Motion) -> "State":
        return self.replace(motions=self.motions.set(motion.event.motion, motion))


def _listed(numbers: tuple[int, ...], number: int, wanted: bool) -> tuple[int, ...]:
    return tuple(sorted({*numbers, number} if wanted else set(numbers) - {number}))
