"""What the launches of a comparison show. The launch is the unit: its requests are not independent."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

from arbor_schemas.events import Gain
from arbor_schemas.metrics import latency, score
from arbor_schemas.settings import Settings
from arbor_schemas.state import Comparison, State, Trial

FALSE_KEEPS = 0.05  # chance that a campaign keeps any change that does nothing
LOOKS = {
    2: 0.3,
    3: 0.25,
    4: 0.15,
    6: 0.15,
    9: 0.1,
    14: 0.05,
}  # pairs at each look, and its share of the chance
HEADLINE = 0.025  # each tail of the final 95% interval


class Pair(NamedTuple):
    candidate: Trial
    incumbent: Trial


class Noise(NamedTuple):
    """Of one launch's log score."""

    squares: float = 0
    freedom: int = 0

    @property
    def deviation(self) -> float:
        return math.sqrt(self.squares / self.freedom) if self.freedom else 0


def log_score(state: State, trial: Trial, run: int = 0) -> float:
    assert trial.measurement is not None
    return math.log(score(trial.measurement, state.spec.goal, run))


def measured(trial: Trial) -> bool:
    return trial.verdict == "sound" and trial.measurement is not None and bool(trial.measurement.runs)


def calibrations(state: State) -> list[Trial]:
    return [trial for trial in state.trials if trial.order.purpose == "calibrate" and measured(trial)]


def launches_of(state: State, settings: Settings) -> list[Trial]:
    """The sound ones."""
    return [trial for trial in state.trials if trial.settings == settings and measured(trial)]


def mean_latency(trials: Sequence[Trial], name: str) -> float:
    """Over launches; 0 where there is none."""
    return fmean([latency(t.measurement.runs[0], name) or 0 for t in trials if t.measurement] or [0])


def pairs(state: State, comparison: Comparison) -> list[Pair]:
    """Sound launches of both arms that served the same prompts."""
    sound = [trial for number in comparison.trials if measured(trial := state.trials[number])]
    incumbents = {trial.order.seed: trial for trial in sound if trial.order.node == comparison.against}
    candidates = (trial for trial in sound if trial.order.node == comparison.node)
    return [Pair(trial, incumbents[trial.order.seed]) for trial in candidates if trial.order.seed in incumbents]


def set_aside(state: State, comparison: Comparison) -> list[Trial]:
    """Launches that were timed, and that the Critic did not believe."""
    trials = (state.trials[number] for number in comparison.trials)
    return [trial for trial in trials if trial.verdict == "faulty" and _timed(trial)]


def ratio_of_all(state: State, comparison: Comparison) -> float | None:
    """With those too. Far from the gain, it shows that much rests on the Critic's word."""
    timed = [trial for number in comparison.trials if _timed(trial := state.trials[number])]
    arms = [
        [log_score(state, t) for t in timed if t.order.node == arm] for arm in (comparison.node, comparison.against)
    ]
    return math.exp(fmean(arms[0]) - fmean(arms[1])) if all(arms) else None


def _timed(trial: Trial) -> bool:
    return trial.measurement is not None and bool(trial.measurement.runs) and not trial.measurement.failure


def differences(state: State, comparison: Comparison, run: int = 0) -> list[float]:
    return [log_score(state, new, run) - log_score(state, old, run) for new, old in pairs(state, comparison)]


def noise(state: State) -> Noise:
    """Pooled over the calibration and every comparison so far. Screens are chosen by their luck, and left out."""
    alike = defaultdict[tuple[str, ...], list[float]](list)  # a pair never sees the difference between two devices
    for trial in calibrations(state):
        alike[trial.devices].append(log_score(state, trial))
    groups = [alike[devices] for devices in sorted(alike)]
    groups += [[d / math.sqrt(2) for d in differences(state, c)] for c in state.comparisons]
    groups = [group for group in groups if len(group) > 1]
    return Noise(sum(variance(g) * (len(g) - 1) for g in groups), sum(len(g) - 1 for g in groups))


def margin(launch: Noise, count: int, tail: float) -> float:
    """Half the width, in logs, of the interval from `count` pairs."""
    from scipy.special import stdtrit  # late: it would double the time of a command that only reads

    return float(stdtrit(max(1, launch.freedom), 1 - tail)) * launch.deviation * math.sqrt(2 / count)


def interval(logs: Sequence[float], tail: float, launch: Noise | None = None) -> Gain:
    """Student's t over the pairs' log ratios; with their own spread, unless `launch` gives a pooled one."""
    launch = launch or Noise(variance(logs) / 2 * (len(logs) - 1), len(logs) - 1)
    mean, half = fmean(logs), min(margin(launch, len(logs), tail), 50)
    return Gain(ratio=math.exp(mean), low=math.exp(mean - half), high=math.exp(mean + half))


def chance(attempt: int, count: int) -> float:
    """The error that the `attempt`th confirmation may risk at `count` pairs. All of them sum to FALSE_KEEPS."""
    return FALSE_KEEPS / (attempt * (attempt + 1)) * LOOKS[count]


def attempt(state: State, comparison: Comparison | None = None) -> int:
    """Which confirmation this is, from 1; without one, which the next would be."""
    earlier = state.comparisons[: comparison.id] if comparison else state.comparisons
    return 1 + sum(other.purpose == "confirm" for other in earlier)


def confirmation(state: State, comparison: Comparison) -> Gain | None:
    """The interval at the latest look that the pairs have reached."""
    logs = differences(state, comparison)
    count = max((look for look in LOOKS if look <= len(logs)), default=None)
    if count is None:
        return None
    return interval(logs[:count], chance(attempt(state, comparison), count), noise(state))


def headline(state: State, comparison: Comparison) -> Gain | None:
    """The final 95% interval. It rests on its own launches alone, so anyone can recompute it."""
    logs = differences(state, comparison)
    return interval(logs, HEADLINE) if len(logs) > 1 else None


def agrees(gain: Gain, claimed: Gain | None) -> bool:
    return claimed is not None and all(
        math.isclose(value, getattr(claimed, name), rel_tol=1e-6) for name, value in gain
    )


def detectable(state: State, count: int = 6) -> float | None:
    """The smallest gain that a first confirmation of `count` pairs would show half the time."""
    launch = noise(state)
    if not launch.freedom:
        return None
    return math.expm1(
        margin(Noise(launch.deviation**2 * (f := launch.freedom + count - 1), f), count, chance(1, count))
    )
