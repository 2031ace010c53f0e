"""What the launches of a comparison show. The launch is the unit: its requests are not independent.

A comparison names its method, and `arbor audit` recomputes stored ones, so neither a method nor its constants ever
change. Method 2 can judge a single pair, by the noise in all the launches of both arms. Method 1 needs two pairs, and
is only found in stored logs.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

from arbor_schemas.analysis.metrics import latency, score
from arbor_schemas.events import Gain
from arbor_schemas.settings import Settings
from arbor_schemas.state import Comparison, State, Trial

HEADLINE = 0.025  # each tail of the final 95% interval
FALSE_KEEPS = 0.1  # spent over a campaign's failed confirmations; the final comparison then tests a keep afresh
LEAST_NOISE = 0.002  # in logs: a few launches can agree by luck
_ENOUGH_DEGREES_OF_FREEDOM = 6  # degrees, from which the pairs themselves tell the noise

_METHOD_1_FALSE_KEEPS = 0.05
_METHOD_1_LOOKS = {2: 0.3, 3: 0.25, 4: 0.15, 6: 0.15, 9: 0.1, 14: 0.05}  # pairs, and their share of the error


class Pair(NamedTuple):
    candidate: Trial
    incumbent: Trial


class Noise(NamedTuple):
    """Of one launch's log score."""

    squares: float = 0
    degrees_of_freedom: float = 0

    @property
    def deviation(self) -> float:
        return math.sqrt(self.squares / self.degrees_of_freedom) if self.degrees_of_freedom else 0


def log_score(state: State, trial: Trial, run: int = 0) -> float:
    assert trial.measurement is not None
    return math.log(score(trial.measurement, state.spec.goal, run))


def measured(trial: Trial) -> bool:
    return trial.verdict == "sound" and trial.measurement is not None and bool(trial.measurement.runs)


def calibrations(state: State) -> list[Trial]:
    return [trial for trial in state.trials if trial.order.purpose == "calibrate" and measured(trial)]


def lighter_load(state: State) -> int | None:
    """The requests in each timed run, if the original was too slow for all of the workload's."""
    first = next((t.measurement for t in state.trials if t.order.purpose == "calibrate" and measured(t)), None)
    sent = len(first.runs[0].samples) if first else state.spec.workload.requests
    return sent if sent < state.spec.workload.requests else None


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
    """Pooled over the calibration and the pairs of every comparison, in which drift and prompts cancel."""
    groups = _scores_by_device(state, calibrations(state))
    groups += [[d / math.sqrt(2) for d in differences(state, c)] for c in state.comparisons]
    return _pooled(groups)


def comparison_noise(state: State, comparison: Comparison) -> Noise:
    """While pairs are few, the mean of the two arms' variances, each from all the launches of that arm.

    Those include its screen. That was chosen by its luck, so it errs towards a wider interval.
    """
    paired = noise(state)
    if paired.degrees_of_freedom >= _ENOUGH_DEGREES_OF_FREEDOM:
        return _mean_variance([paired])
    arms = (launches_of(state, state.nodes[node].settings) for node in (comparison.node, comparison.against))
    own = [_pooled(_scores_by_device(state, launches)) for launches in arms]
    return _mean_variance([arm for arm in own if arm.degrees_of_freedom] or [paired])


def _scores_by_device(state: State, trials: Sequence[Trial]) -> list[list[float]]:
    """A pair never sees the difference between two devices."""
    alike = defaultdict[tuple[str, ...], list[float]](list)
    for trial in trials:
        alike[trial.devices].append(log_score(state, trial))
    return [alike[devices] for devices in sorted(alike)]


def _pooled(groups: Sequence[Sequence[float]]) -> Noise:
    groups = [group for group in groups if len(group) > 1]
    return Noise(sum(variance(g) * (len(g) - 1) for g in groups), sum(len(g) - 1 for g in groups))


def _mean_variance(arms: Sequence[Noise]) -> Noise:
    """Their mean variance. The degrees of freedom are Satterthwaite's for equal variances."""
    if not all(arm.degrees_of_freedom for arm in arms):
        return Noise()
    variances = [max(arm.deviation, LEAST_NOISE) ** 2 for arm in arms]
    degrees_of_freedom = len(arms) ** 2 / sum(1 / arm.degrees_of_freedom for arm in arms)
    return Noise(fmean(variances) * degrees_of_freedom, degrees_of_freedom)


def margin(launch: Noise, count: int, tail: float) -> float:
    """Half the width, in logs, of the interval from `count` pairs."""
    from scipy.special import stdtrit  # late: it would double the time of a command that only reads

    return float(stdtrit(max(1, launch.degrees_of_freedom), 1 - tail)) * launch.deviation * math.sqrt(2 / count)


def interval(logs: Sequence[float], tail: float, launch: Noise | None = None) -> Gain:
    """Student's t over the pairs' log ratios; with their own spread, unless `launch` gives a pooled one."""
    launch = launch or Noise(variance(logs) / 2 * (len(logs) - 1), len(logs) - 1)
    mean, half = fmean(logs), min(margin(launch, len(logs), tail), 50)
    return Gain(ratio=math.exp(mean), low=math.exp(mean - half), high=math.exp(mean + half))


def alpha_spending(state: State, comparison: Comparison | None = None) -> float:
    """The chance of a false keep that this confirmation may risk; without one, the next. Each failure lowers it."""
    earlier = state.comparisons[: comparison.id] if comparison else state.comparisons
    failed = sum(other.purpose == "confirm" and other.node not in state.keeps for other in earlier)
    return FALSE_KEEPS / ((failed + 1) * (failed + 2))


def confirmation(state: State, comparison: Comparison) -> Gain | None:
    if comparison.method == 1:
        return _sequential_confirmation(state, comparison)
    return _planned_interval(state, comparison, alpha_spending(state, comparison))


def headline(state: State, comparison: Comparison) -> Gain | None:
    """The final 95% interval. Its ratio rests on launches that decided nothing else."""
    if comparison.method == 1:
        logs = differences(state, comparison)
        return interval(logs, HEADLINE) if len(logs) > 1 else None
    return _planned_interval(state, comparison, HEADLINE)


def _planned_interval(state: State, comparison: Comparison, tail: float) -> Gain | None:
    """Pairs beyond the number that was fixed beforehand do not count."""
    logs, launch = differences(state, comparison)[: comparison.pairs], comparison_noise(state, comparison)
    return interval(logs, tail, launch) if logs and launch.degrees_of_freedom else None


def _sequential_confirmation(state: State, comparison: Comparison) -> Gain | None:
    """The interval at the latest look that the pairs have reached."""
    logs = differences(state, comparison)
    count = max((look for look in _METHOD_1_LOOKS if look <= len(logs)), default=None)
    if count is None:
        return None
    attempt = 1 + sum(other.purpose == "confirm" for other in state.comparisons[: comparison.id])
    tail = _METHOD_1_FALSE_KEEPS / (attempt * (attempt + 1)) * _METHOD_1_LOOKS[count]
    return interval(logs[:count], tail, noise(state))


def agrees(gain: Gain, claimed: Gain | None) -> bool:
    return claimed is not None and all(
        math.isclose(value, getattr(claimed, name), rel_tol=1e-6) for name, value in gain
    )


def detectable(state: State, count: int = 4) -> float | None:
    """The smallest gain that a final comparison of `count` pairs would show half the time."""
    launch = noise(state)
    if not launch.degrees_of_freedom:
        return None
    degrees_of_freedom = launch.degrees_of_freedom + 2 * count
    return math.expm1(
        margin(Noise(max(launch.deviation, LEAST_NOISE) ** 2 * degrees_of_freedom, degrees_of_freedom), count, HEADLINE)
    )
