"""Whether a configuration keeps to the user's latency limits, over all its launches.

A limit that the original meets must be met, and one that it misses may not get significantly worse. An original whose
latency is within its own noise of the limit counts as missing it, since chance would otherwise decide.
`arbor audit` recomputes a frontier's `breaches`, so their constants never change.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from arbor_schemas.analysis import evidence, metrics
from arbor_schemas.analysis.evidence import Noise
from arbor_schemas.analysis.loads import tail_share
from arbor_schemas.measurements import Measurement, Run
from arbor_schemas.settings import Settings
from arbor_schemas.spec import Latency
from arbor_schemas.state import Comparison, State, Trial

_ALPHA = 0.025  # the chance of a false veto, shared among the missed limits by Bonferroni's correction
_NEGLIGIBLE = math.log(1.02)  # a smaller rise of a missed latency is no reason for a veto
_STANDARD_ERRORS = 2  # by which the original must be under a limit to be known to meet it

# One screen shows a rise only if it is over the first of these. Over the larger of the other two, it always does.
_MIN_CLEAR_RISE = math.log(1.05)
_CLEAR_RISE = math.log(1.2)
_CLEAR_DEVIATIONS = 3
_SLOW_REQUESTS_ALPHA = 0.01

Blocks = dict[int | None, list[float]]  # log latencies, by the pattern of the launches' arrivals


class Breach(NamedTuple):
    """A limit that is broken. Times are in seconds."""

    name: Latency
    load: float | None  # None at the workload's own
    seconds: float
    original: float
    limit: float


def has_capacity(state: State, comparison: Comparison) -> bool:
    """Whether each of the candidate's launches met the limits at some load. True for other goals than capacity."""
    return not lacks_capacity(state, [pair.candidate for pair in evidence.pairs(state, comparison)])


def lacks_capacity(state: State, trials: Sequence[Trial]) -> bool:
    """Whether any of these launches missed the limits at every load. False for other goals than capacity."""
    goal = state.spec.goal
    runs = (_run_at(trial.measurement, None) for trial in trials)
    return goal.metric == "capacity" and not all(metrics.limits_hold(run, goal.limits) for run in runs if run)


def breaches(state: State, comparison: Comparison, loads: Collection[float] | None = None) -> list[Breach]:
    """The limits that the comparison's candidate breaks. A frontier is judged at these loads, or else at all."""
    originals = _sound_launches(state, {})
    candidates = _sound_launches(state, state.nodes[comparison.node].settings)
    if comparison.purpose == "final" or comparison.loads:  # these are the figures that the user will be shown
        pairs = evidence.pairs(state, comparison)
        missed = _missed(state, [pair.incumbent for pair in pairs], [pair.candidate for pair in pairs])
    else:
        missed = _missed(state, originals, candidates)
    judged = [miss for miss in missed if loads is None or miss.load in loads]
    return [miss for miss in judged if _is_breach(miss, originals, candidates, _ALPHA / len(judged))]


def clear_breaches(state: State, trial: Trial) -> list[Breach]:
    """What one launch shows beyond doubt. A frontier has a use for any command that is within the limits somewhere."""
    assert trial.measurement is not None
    originals = evidence.launches_of(state, {})
    clear = [miss for miss in _missed(state, originals, [trial]) if _is_clear(miss, originals, trial.measurement)]
    at_every_load = {miss.load for miss in clear} == set(_judged_loads(state, [trial]))
    return clear if at_every_load else []


def _sound_launches(state: State, settings: Settings) -> list[Trial]:
    """Also those that measured only some of a frontier's loads."""
    return [trial for trial in state.trials if trial.settings == settings and trial.verdict == "sound"]


def _judged_loads(state: State, trials: Sequence[Trial]) -> list[float | None]:
    """A capacity has none: it is measured at a load where the limits hold."""
    metric = state.spec.goal.metric
    if metric != "frontier":
        return [] if metric == "capacity" else [None]
    loads = {run.load for trial in trials if trial.measurement for run in trial.measurement.all_runs}
    return sorted(loads, key=lambda load: load or 0)


def _missed(state: State, originals: Sequence[Trial], candidates: Sequence[Trial]) -> Iterator[Breach]:
    """Each limit that the candidates' mean is over."""
    for load in _judged_loads(state, candidates):
        for name, limit in state.spec.goal.limits.items():
            seconds = _mean_seconds(candidates, name, load)
            if seconds > limit:
                yield Breach(name, load, seconds, _mean_seconds(originals, name, load), limit)


def _run_at(measurement: Measurement | None, load: float | None) -> Run | None:
    runs = measurement.all_runs if measurement else ()
    return next((run for run in runs if load is None or run.load == load), None)


def _log_latencies(trials: Sequence[Trial], name: Latency, load: float | None) -> Blocks:
    blocks: Blocks = defaultdict(list)
    for trial in trials:
        run = _run_at(trial.measurement, load)
        if run and (seconds := metrics.latency(run, name)):
            blocks[trial.order.pattern].append(math.log(seconds))
    return dict(blocks)


def _mean_seconds(trials: Sequence[Trial], name: Latency, load: float | None) -> float:
    """0 if it was not measured."""
    runs = filter(None, (_run_at(trial.measurement, load) for trial in trials))
    known = [seconds for run in runs if (seconds := metrics.latency(run, name)) is not None]
    return fmean(known) if known else 0


def _is_breach(miss: Breach, originals: Sequence[Trial], candidates: Sequence[Trial], alpha: float) -> bool:
    before = _log_latencies(originals, miss.name, miss.load)
    after = _log_latencies(candidates, miss.name, miss.load)
    if not before.keys() & after.keys():  # the original gave no such latency, so nothing excuses this one
        return True
    rise, weight, noise = _block_difference(before, after)
    original_error = noise.standard_deviation / math.sqrt(sum(map(len, before.values())))
    if miss.original * math.exp(_STANDARD_ERRORS * original_error) <= miss.limit:
        return True
    return rise > max(_NEGLIGIBLE, _margin(noise, weight, alpha))


def _block_difference(before: Blocks, after: Blocks) -> tuple[float, float, Noise]:
    """A randomized block design: the mean rise, the reciprocal of its variance in launches, and the residual noise."""
    shared = [pattern for pattern in before if pattern in after]
    rises = [fmean(after[pattern]) - fmean(before[pattern]) for pattern in shared]
    weights = [1 / (1 / len(after[pattern]) + 1 / len(before[pattern])) for pattern in shared]
    mean = fmean(rises, weights)
    within = _noise([*before.values(), *after.values()])
    between = sum(weight * (rise - mean) ** 2 for rise, weight in zip(rises, weights, strict=True))
    return mean, sum(weights), Noise(within.sum_of_squares + between, within.degrees_of_freedom + len(shared) - 1)


def _noise(groups: Collection[list[float]]) -> Noise:
    squares = sum((value - fmean(group)) ** 2 for group in groups for value in group)
    return Noise(squares, sum(len(group) - 1 for group in groups))


def _margin(noise: Noise, weight: float, alpha: float) -> float:
    """The rise that a one-sided t-test finds significant."""
    from scipy.special import stdtrit  # late: it would double the time of a command that only reads

    if not noise.degrees_of_freedom:
        return _CLEAR_RISE
    return float(stdtrit(noise.degrees_of_freedom, 1 - alpha)) * noise.standard_deviation / math.sqrt(weight)


def _is_clear(miss: Breach, originals: Sequence[Trial], measurement: Measurement) -> bool:
    noise = _noise(_log_latencies(originals, miss.name, miss.load).values())
    significant = _margin(noise, 1 / (1 + 1 / max(1, len(originals))), _ALPHA)
    always_clear = max(_CLEAR_RISE, _CLEAR_DEVIATIONS * noise.standard_deviation)
    allowed = max(miss.limit, miss.original) * math.exp(min(max(_MIN_CLEAR_RISE, significant), always_clear))
    run = _run_at(measurement, miss.load)
    assert run is not None
    return miss.seconds > allowed and _has_too_many_slow_requests(run, miss.name, allowed)


def _has_too_many_slow_requests(run: Run, name: Latency, seconds: float) -> bool:
    """The sign test for a percentile, since one slow request can make the p95 of a few."""
    from scipy.special import bdtrc  # late, as above

    if metrics.percent_of(name) is None:
        return True
    timings = [metrics.request_latency(sample, name) or 0 for sample in metrics.completed_requests(run)]
    slow = sum(timing > seconds for timing in timings)
    return slow == len(timings) or float(bdtrc(slow - 1, len(timings), tail_share(name))) < _SLOW_REQUESTS_ALPHA
