"""Whether a launch still answers as the original does. Harmless rounding passes; a damaged model does not."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.events import Finding
from arbor_schemas.measurements import Measurement
from arbor_schemas.probes import Probe, TaskScore
from arbor_schemas.spec import Accuracy
from arbor_schemas.state import State, Trial

BACKSTOP_KL = 0.1  # the default `max_kl` where there is a task; 4-bit weights without calibration are beyond it

# `arbor audit` judges stored logs by these too, so to tighten one takes a new protocol version.
_OWN_KL_FACTOR = 2  # the KL limit is at least this many times the original's divergence from itself
_FLIP_RATE = 0.75  # rounding changes the most likely token at about this * sqrt(KL) of the positions
_FLIP_SLACK_WITH_KL = 2.5  # widens the limit on changed tokens where KL, the finer test, is available
_LONG_KL_FACTOR = 2  # beside a task, times the KL at short contexts
_UNVOUCHED_LONG_KL = 0.02  # or this, which FP8 weights stay under
_MAX_OWN_FLIP_SHARE = 0.5  # beyond this, the tokens that damage changes are lost among the original's own
_MAX_OWN_SCORE_SPREAD = 0.5  # of the original's score, between its launches
_MIN_SHARE_RIGHT = 0.05  # of the questions; random text gets about this many

_TOO_LITTLE = "too little of its output could be compared with the original's"


class Divergence(NamedTuple):
    """How far some of a probe's positions lie from the original's."""

    kl: float | None = None  # None without logprobs
    flip_share: float = 0  # of the positions, at which the most likely token is not the original's


class Original(NamedTuple):
    """What calibration showed of the original: how far it lies from itself, and its scores."""

    probes: list[Probe]
    tasks: list[TaskScore]

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Original":
        launches = [trial.measurement for trial in trials if trial.measurement and trial.order.purpose == "calibrate"]
        probes = [launch.probe for launch in launches if launch.probe]
        return cls(probes, [launch.task for launch in launches if launch.task])

    @property
    def short(self) -> Divergence:
        return _worst([_short(probe) for probe in self.probes])

    @property
    def long(self) -> Divergence:
        return _worst([_long(probe) for probe in self.probes])

    @property
    def score(self) -> float | None:
        return min((task.score for task in self.tasks), default=None)

    @property
    def probe_can_tell(self) -> bool:
        """Whether damage would stand out from the original's own variation."""
        return _is_steady(self.short) and _is_steady(self.long)

    @property
    def task_can_tell(self) -> bool:
        """Whether the original has a score to lose, which is not luck."""
        if not self.score:
            return False
        is_chance = bool(self.tasks[0].answers) and self.score < _MIN_SHARE_RIGHT
        spread = max(task.score for task in self.tasks) - self.score
        return not is_chance and spread <= _MAX_OWN_SCORE_SPREAD * abs(self.score)


def can_detect_damage(state: State) -> bool:
    """Whether the probe or the task could refuse a damaged model. True until the original is seen to vary too much."""
    original = Original.of(calibrations(state))
    return original.probe_can_tell or original.task_can_tell


def worst_divergence(probes: Sequence[Probe]) -> Divergence:
    """The largest figures in any stratum of these probes."""
    return _worst([stratum(probe) for probe in probes for stratum in (_short, _long)])


def accuracy_findings(original: Sequence[Trial], goal: Accuracy, measurement: Measurement) -> Iterator[Finding]:
    """The ways in which a launch is less accurate than the original's calibration launches."""
    own = Original.of(original)
    probe = measurement.probe
    if probe and (problem := _probe_problem(probe, own, goal)):
        yield Finding(rule="accuracy", detail=f"accuracy: {problem}")

    answers_at_random = not own.probe_can_tell and not own.task_can_tell
    if probe and _has_current_rules(probe) and answers_at_random:
        return
    if measurement.task and own.score is not None:
        lowest_allowed = own.score - abs(own.score) * goal.max_drop - 1e-9
        if measurement.task.score < lowest_allowed:
            scores = f"it scores {measurement.task.score:.4g} on the task, and the original {own.score:.4g}"
            yield Finding(rule="task", detail=f"accuracy: {scores}")


def missing_accuracy_checks(goal: Accuracy, launches: Sequence[Trial]) -> Iterator[str]:
    """The accuracy checks that the goal requires and none of these launches ran."""
    measurements = [trial.measurement for trial in launches if trial.measurement]
    if not any(measurement.probe for measurement in measurements):
        yield "its accuracy was not probed"
    if (goal.dataset or goal.command) and not any(measurement.task for measurement in measurements):
        yield "it was not scored on the task"


def flip_allowance(max_kl: float) -> float:
    """The share of tokens that rounding of this size changes."""
    return _FLIP_RATE * math.sqrt(max_kl)


def _has_current_rules(probe: Probe) -> bool:
    """A probe from a release that did not record its batch is judged as that release judged it."""
    return probe.batch > 0


def _probe_problem(probe: Probe, original: Original, goal: Accuracy) -> str | None:
    max_kl = _max_kl(probe, original, goal)
    short = _short(probe)
    if problem := _kl_problem(short, original.short, max_kl):
        return problem

    lacks_decode_kl = short.kl is not None and not probe.decode_kl and any(own.decode_kl for own in original.probes)
    lacks_long = not (probe.long and probe.long.compared) and any(own.long for own in original.probes)
    if not probe.compared or lacks_decode_kl or lacks_long:
        return _TOO_LITTLE

    if problem := _flip_problem(probe, short, original.short, max_kl):
        return problem
    long = _long(probe)
    max_long_kl = max_kl
    if _relies_on_task(goal):  # whose questions may be short: it vouches only for the damage that short contexts show
        max_long_kl = min(max_kl, max(_UNVOUCHED_LONG_KL, _LONG_KL_FACTOR * (short.kl or 0)))
    if problem := _kl_problem(long, original.long, max_long_kl) or _flip_problem(probe, long, original.long, max_kl):
        return f"at a context of {probe.context} tokens, {problem}"
    return None


def _relies_on_task(goal: Accuracy) -> bool:
    return bool(goal.dataset or goal.command) and goal.max_kl == BACKSTOP_KL


def _max_kl(probe: Probe, original: Original, goal: Accuracy) -> float:
    """The backstop is wide only because the task decides. Where the task cannot, the usual limit holds."""
    if _relies_on_task(goal) and _has_current_rules(probe) and not original.task_can_tell:
        return Accuracy().max_kl
    return goal.max_kl


def _kl_problem(found: Divergence, own: Divergence, max_kl: float) -> str | None:
    limit = max(max_kl, _OWN_KL_FACTOR * (own.kl or 0))
    if found.kl is not None and found.kl > limit:
        return f"KL {found.kl:.3g} from the original is over the limit of {limit:.3g}"
    return None


def _flip_problem(probe: Probe, found: Divergence, own: Divergence, max_kl: float) -> str | None:
    """Logprobs can be right while the text is wrong, as when a draft's tokens are accepted too easily."""
    if _has_current_rules(probe) and own.flip_share > _MAX_OWN_FLIP_SHARE:
        return None  # only chance could break the limit
    slack = 1 if found.kl is None else _FLIP_SLACK_WITH_KL
    limit = own.flip_share + flip_allowance(max_kl) * slack
    if found.flip_share > limit:
        return f"{found.flip_share:.0%} of its tokens differ from the original's; the limit is {limit:.0%}"
    return None


def _is_steady(own: Divergence) -> bool:
    has_steady_logprobs = own.kl is not None and own.kl <= BACKSTOP_KL
    return has_steady_logprobs or own.flip_share <= _MAX_OWN_FLIP_SHARE


def _short(probe: Probe) -> Divergence:
    """The KL is of the worse phase, so that a sound prefill cannot hide a broken decode."""
    kl = max((fmean(phase) for phase in (probe.prefill_kl, probe.decode_kl) if phase), default=None)
    return Divergence(kl, probe.differed / max(1, probe.compared))


def _long(probe: Probe) -> Divergence:
    if probe.long is None:
        return Divergence()
    kl = fmean(probe.long.kl) if probe.long.kl else None
    return Divergence(kl, probe.long.differed / max(1, probe.long.compared))


def _worst(divergences: Sequence[Divergence]) -> Divergence:
    kl = max((one.kl for one in divergences if one.kl is not None), default=None)
    return Divergence(kl, max((one.flip_share for one in divergences), default=0))
