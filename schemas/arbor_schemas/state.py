"""The state of a campaign, which the fold derives from its log.

The *original* is the user's own configuration, at the root of the tree. The *baseline* is the latest configuration
that was kept, and is the original until the first keep.
"""

from collections.abc import Iterable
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
from arbor_schemas.settings import ENV, PREPARE, Change, Settings, Value, describe, in_region, is_written_as, same_value
from arbor_schemas.spec import Spec
from arbor_schemas.survey import Survey
from arbor_schemas.tasks import JoinedSpecialist, ModelCall, Task

ROOT = 0
_MODEL_FLAGS = ("--model", "--model-path")
Outcome = Literal["baseline", "open", "kept", "reverted", "crashed", "rolled_back"]


@dataclass(frozen=True)
class Claim:
    """Who holds a piece of work, and the position in the log at which it was claimed."""

    position: int
    author: str
    process: str


@dataclass(frozen=True)
class Profiler:
    """A profiler that has offered its devices."""

    name: str
    offer: e.DevicesOffered
    first_trial: int  # the number of the first trial ordered after the offer


@dataclass(frozen=True)
class Node(Record):
    """One configuration in the search tree."""

    id: int
    parent: int | None
    opened: e.NodeOpened | None = None
    change: Change | None = None  # None until a specialist has built it
    settings: Settings = field(default_factory=dict)  # all the changes on its path
    outcome: Outcome = "open"
    reason: str = ""

    @property
    def title(self) -> str:
        """All of the node's settings as text, and not only the change from its parent."""
        if self.opened and self.change is None:
            return describe(self.opened.brief.applied_to(self.settings))
        return describe(self.settings) or "original"


@dataclass(frozen=True)
class Trial(Record):
    """One launch of a configuration: ordered, then measured, then reviewed."""

    order: e.TrialOrdered
    settings: Settings
    epoch: int
    ordered_at: float  # seconds into the campaign
    devices: tuple[str, ...] = ()  # once claimed
    measurement: Measurement | None = None
    review: e.TrialReviewed | None = None
    dropped: str = ""  # why it was cancelled, or discarded for a re-test
    partial: bool = False  # it measures only some of a frontier's loads, so its score is not the goal's
    rejudged: bool = False  # `review` has the verdict under a later accuracy limit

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
    def broken_rules(self) -> set[str]:
        """The names of the rules that the Critic found the trial to break."""
        return {finding.rule for finding in self.review.findings} if self.review else set()

    @property
    def problem_text(self) -> str:
        """For people: why the trial was dropped, or what the Critic found."""
        findings = self.review.findings if self.review else ()
        return self.dropped or "; ".join(finding.detail for finding in findings)

    @property
    def blames_change(self) -> bool:
        """Whether the Critic blames the trial's change for a crash or for harm."""
        return self.verdict in ("harmful", "crashed")

    @property
    def is_evidence(self) -> bool:
        """Whether the trial counts as evidence, for or against its change."""
        return self.verdict == "sound" or self.blames_change


@dataclass(frozen=True)
class Comparison(Record):
    """Pairs of launches of two nodes, its arms. Both launches of a pair get the same prompts."""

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
    loads: tuple[float, ...] = ()  # only for a frontier's part


@dataclass(frozen=True)
class Proposal(Record):
    """A keep or a result that the Orchestrator has put to the Critic."""

    event: e.KeepProposed | e.ResultProposed
    status: Literal["open", "approved", "refused", "retest", "lapsed"] = "open"
    reason: str = ""


@dataclass(frozen=True)
class Motion(Record):
    """A constraint or a rollback that the Critic has put to the Orchestrator."""

    event: e.MotionRaised
    status: Literal["open", "disputed", "accepted", "lapsed", "withdrawn"] = "open"
    lapsed_by: int = -1  # the trial in which the fault did not reproduce

    @property
    def undecided(self) -> bool:
        return self.status in ("open", "disputed")


@dataclass(frozen=True)
class Steering:
    """One of the operator's amendments, and where the campaign stood then."""

    event: e.CampaignSteered
    spec: Spec  # in force from here on
    position: int
    elapsed: float  # seconds into the campaign
    first_node: int  # the numbers of the first of each that came after it
    first_trial: int
    first_comparison: int
    first_offer: int


@dataclass(frozen=True)
class Reopening:
    """A result that both voters had sealed, when the steering at `position` made the campaign go on."""

    position: int
    result: e.ResultProposed
    nodes: tuple[Node, ...]  # those that it handed back, as they were then; not the original
    trials: int  # how many there had been


@dataclass(frozen=True)
class State(Record):
    id: str
    started: e.CampaignStarted
    started_at: float
    clock: float  # the broker's time at the last event
    elapsed: float = 0  # seconds charged to the budget, up to `clock`
    launches: int = 0
    stop: e.StopRequested | None = None
    paused: e.CampaignPaused | None = None
    steerings: tuple[Steering, ...] = ()
    reopenings: tuple[Reopening, ...] = ()
    first_trial_since_pause: int = 0  # the first trial after the latest pause ended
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
    specialists: PMap[str, JoinedSpecialist] = field(default_factory=pmap)
    tasks: PVector[Task] = field(default_factory=pvector)
    calls: PMap[str, ModelCall] = field(default_factory=pmap)
    keeps: tuple[int, ...] = ()  # the last node of each kept path
    epoch: int = 0  # rises whenever the baseline moves, forwards or back
    reference: str | None = None  # artifact that accuracy is judged against
    result: e.ResultProposed | None = None  # once both voters have sealed it

    @property
    def spec(self) -> Spec:
        """With the budget and the accuracy limit as steered. `started.spec` is the campaign file as it was written."""
        return self.steerings[-1].spec if self.steerings else self.started.spec

    @property
    def protocol(self) -> int:
        return e.STEERED_PROTOCOL if self.steerings else self.started.protocol

    @property
    def bans(self) -> tuple[str, ...]:
        return tuple(ban for steering in self.steerings for ban in steering.event.bans)

    @property
    def has_new_accuracy_limit(self) -> bool:
        return any(steering.event.max_kl is not None for steering in self.steerings)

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
        """The trials that are still to be measured or reviewed."""
        return [self.trials[number] for number in self._pending]

    @property
    def offered(self) -> set[str]:
        """The devices that could take a trial."""
        return {device for profiler in self.profilers.values() for device in profiler.offer.devices}

    @property
    def actions(self) -> list[Action]:
        """Every action on offer. A later offer of the same action replaces the earlier."""
        by_name = {action.name: action for offer in self.offers for action in offer.actions}
        return list(by_name.values())

    @property
    def open_proposal(self) -> Proposal | None:
        return self.proposals[-1] if self.proposals and self.proposals[-1].status == "open" else None

    @property
    def tokens(self) -> int:
        """The language-model tokens that have been used or reserved."""
        return sum(call.tokens for call in self.calls.values())

    @property
    def microdollars(self) -> int:
        """What those tokens cost. A whole number, so that the order of the sum cannot change what the fold accepts."""
        return sum(call.microdollars or 0 for call in self.calls.values())

    @property
    def patchable(self) -> bool:
        """Whether the campaign accepts patches: it has a source tree, and a sandbox or leave to do without."""
        serve = self.spec.serve
        if serve.source is None or self.survey is None:
            return False
        return self.survey.sandbox or serve.patch_without_sandbox

    @property
    def workload_launches(self) -> int:
        """The launches on specialists' workbenches, which are not trials."""
        return sum(task.workload_launches for task in self.tasks)

    def patches(self, settings: Settings) -> list[str]:
        """The artifacts of the patches in these settings, in the order in which to apply them."""
        return [task.patch for task in self.tasks if task.patch and settings.get(task.key) is True]

    def profile(self, node: int) -> Profile | None:
        """The profile of this node, or of its nearest ancestor that has one.

        Nodes with the same settings share their profiles. One that only notes why profiling failed is returned only if
        there is no other.
        """
        by_settings = {}
        for trial in self.trials:
            if trial.measurement and trial.measurement.profile:
                by_settings[frozenset(trial.settings.items())] = trial.measurement.profile
        lineage = [frozenset(step.settings.items()) for step in (self.nodes[ROOT], *self.path(node))]
        nearest_first = [by_settings[step] for step in reversed(lineage) if step in by_settings]
        for profile in nearest_first:
            if profile.categories or profile.phases:
                return profile
        return nearest_first[0] if nearest_first else None

    def seconds_spent(self, now: float) -> float:
        """The seconds charged to the budget at the time `now`."""
        if self.result or self.paused:
            return self.elapsed
        return self.elapsed + max(0, now - self.clock)

    def path(self, node: int, above: int = ROOT) -> list[Node]:
        """The nodes that lead from `above`, excluded, down to `node`."""
        path = []
        step = self.nodes[node]
        while step.id != above and step.parent is not None:
            path.append(step)
            step = self.nodes[step.parent]
        return path[::-1]

    def effective(self, settings: Settings) -> Settings:
        """Every value in force: these settings, over the user's command and the engine's defaults."""
        return {**self.survey.settings, **settings} if self.survey else settings

    def changes(self, settings: Settings) -> Settings:
        """The settings whose values differ from the original's."""
        original = self.survey.settings if self.survey else {}
        return {key: value for key, value in settings.items() if not same_value(original.get(key, False), value)}

    def is_frozen(self, key: str, value: Value) -> bool:
        """Whether `goal.frozen` or a ban covers this setting, or this one value of it."""
        return self.is_named_in(self.spec.goal.frozen, key, value) or self.is_banned(key, value)

    def is_banned(self, key: str, value: Value) -> bool:
        return self.is_named_in(self.bans, key, value)

    def is_named_in(self, items: Iterable[str], key: str, value: Value) -> bool:
        """The items are written as in `goal.frozen`."""
        for item in items:
            name, has_value, frozen_value = item.partition("=")
            if self._covers(name, key) and (not has_value or is_written_as(value, frozen_value)):
                return True
        return False

    def frozen_changes(self, settings: Settings) -> list[str]:
        return [key for key, value in self.changes(settings).items() if self.is_frozen(key, value)]

    def banned_changes(self, settings: Settings) -> list[str]:
        return [key for key, value in self.changes(settings).items() if self.is_banned(key, value)] if self.bans else []

    def is_ruled_out(self, settings: Settings) -> bool:
        """Whether a constraint or a ban keeps these settings from being launched or handed back."""
        return bool(self.forbidding_motion(settings) or self.banned_changes(settings))

    def has_offered(self, source: str) -> bool:
        """Whether the source has made its offer for this baseline. A new accuracy limit allows it another."""
        since = max((each.first_offer for each in self.steerings if each.event.max_kl is not None), default=0)
        return any(offer.source == source and offer.epoch == self.epoch for offer in self.offers[since:])

    def _covers(self, name: str, key: str) -> bool:
        """A flag covers its variable and the fields of its JSON. The model covers what is prepared in its place."""
        names = {name}
        if self.survey:
            stem, dot, field_name = name.partition(".")
            flag = self.survey.flag(name) or self.survey.flag(stem.replace("_", "-"))
            if flag is None:
                names = {self.survey.canonical(name)}
            elif dot and name not in flag.names:
                names = {f"{flag.names[0]}.{field_name}"}
            else:
                names = {*flag.names, ENV + flag.variable}
        if key.startswith(PREPARE) and not names.isdisjoint(_MODEL_FLAGS):
            return True
        return any(key == covered or key.startswith(f"{covered}.") for covered in names)

    def forbidding_motion(self, settings: Settings) -> Motion | None:
        """The accepted motion whose region contains these settings, if there is one."""
        effective = self.effective(settings)
        accepted = (motion for motion in self.motions if motion.status == "accepted")
        return next((motion for motion in accepted if in_region(motion.event.region, effective)), None)

    def check_settings(self, check: e.CheckRequested) -> Settings:
        """The settings with which a check is launched."""
        return {key: value for key, value in self.trials[check.trial].settings.items() if key not in check.without}

    def evidence_trials(self, comparison: Comparison) -> tuple[int, ...]:
        """The numbers of the comparison's trials that count as evidence."""
        return tuple(trial for trial in comparison.trials if self.trials[trial].is_evidence)

    def partner(self, trial: Trial) -> Trial | None:
        """The other trial of the same pair, if the trial is in a comparison."""
        if trial.order.comparison is None:
            return None
        for number in self.comparisons[trial.order.comparison].trials:
            other = self.trials[number]
            if other.id != trial.id and other.order.seed == trial.order.seed:
                return other
        return None

    def required_devices(self, trial: Trial) -> tuple[str, ...]:
        """The devices that the trial must use: its partner's. A difference between devices would pass for a gain."""
        partner = self.partner(trial)
        return partner.devices if partner else ()

    def has_devices(self, process: str) -> bool:
        """Whether this process is a profiler with devices on offer."""
        return process in self.profilers and bool(self.profilers[process].offer.devices)

    def holds_claim(self, work: str, process: str) -> bool:
        """Whether this process has the current claim on the work."""
        claim = self.claims.get(work)
        return claim is not None and claim.process == process

    def with_node(self, node: Node) -> "State":
        opened = _with_membership(self._open, node.id, node.outcome == "open")
        return self.replace(nodes=self.nodes.set(node.id, node), _open=opened)

    def with_trial(self, trial: Trial) -> "State":
        pending = _with_membership(self._pending, trial.id, trial.pending)
        return self.replace(trials=self.trials.set(trial.id, trial), _pending=pending)

    def with_comparison(self, comparison: Comparison) -> "State":
        return self.replace(comparisons=self.comparisons.set(comparison.id, comparison))

    def with_task(self, task: Task) -> "State":
        return self.replace(tasks=self.tasks.set(task.id, task))

    def with_motion(self, motion: Motion) -> "State":
        return self.replace(motions=self.motions.set(motion.event.motion, motion))


def _with_membership(numbers: tuple[int, ...], number: int, is_member: bool) -> tuple[int, ...]:
    """`numbers` in order, with `number` added or removed."""
    members = {*numbers, number} if is_member else set(numbers) - {number}
    return tuple(sorted(members))
