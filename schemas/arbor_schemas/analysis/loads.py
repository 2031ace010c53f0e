"""Load points: the ladder of loads that Arbor chooses from, and which of a launch's points give its capacity.

Every launch uses the same ladder, so two servers that are alike end on the same rung wherever they began.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from arbor_schemas.analysis import metrics
from arbor_schemas.measurements import Measurement, Run
from arbor_schemas.spec import Goal, Latency

RUNGS_PER_DOUBLING = 32
ROUNDING_DEVIATION = math.log(2) / RUNGS_PER_DOUBLING / math.sqrt(12)  # of a log that is rounded to a rung
MAX_CONCURRENCY = 8192
MIN_REQUESTS = 20  # that count in a point

_TAIL_REQUESTS = 5  # expected beyond a percentile, so 100 requests for a p95
_CLOSE_CALL = 1.2  # a latency within this factor of its limit may fall on the other side in the next launch
_SATURATED = 1.03  # a load that is twice as high serves less than this many times as much
_IDLE = 0.5  # requests in flight; a lower rate than that makes none of them faster
_OVERLOAD_ERRORS = ("HTTP 429", "HTTP 503", "timeout")


class Bracket(NamedTuple):
    """The capacity lies between these two points."""

    holding: Run | None  # the highest load under `failing`
    failing: Run | None  # the lowest load at which a limit is missed


def load_of(run: Run) -> float:
    assert run.load is not None  # every load point has one
    return run.load


def rung(load: float) -> int:
    return round(math.log2(load) * RUNGS_PER_DOUBLING)


def load_at(rung: int, is_rate: bool) -> float:
    """Low concurrencies take up several rungs each."""
    load = 2 ** (rung / RUNGS_PER_DOUBLING)
    return float(f"{load:.4g}") if is_rate else min(max(1, round(load)), MAX_CONCURRENCY)


def loads_between(low: float, high: float, is_rate: bool) -> list[float]:
    """The ladder's loads, in order, without those two."""
    ladder = {load_at(number, is_rate) for number in range(rung(low), rung(high) + 1)}
    return sorted(load for load in ladder if low < load < high)


def bracket(points: Sequence[Run], limits: Mapping[Latency, float]) -> Bracket:
    holding = None
    for point in sorted(points, key=load_of):
        if not metrics.limits_hold(point, limits):
            return Bracket(holding, point)
        holding = point
    return Bracket(holding, None)


def main_point(points: Sequence[Run], goal: Goal) -> Run:
    """The highest load up to which the limits hold, or else the lowest load.

    If no limit binds, more load only waits: a capacity is then the lowest load that serves about as much as any.
    """
    holding, failing = bracket(points, goal.limits)
    if failing:
        return holding or failing
    if goal.metric != "capacity":
        return max(points, key=load_of)
    peak = max(map(metrics.throughput, points))
    return min((point for point in points if _SATURATED * metrics.throughput(point) >= peak), key=load_of)


def requests_needed(limits: Mapping[Latency, float]) -> int:
    """For a point to resolve these limits' percentiles."""
    return max([MIN_REQUESTS, *(round(_TAIL_REQUESTS / tail_share(name)) for name in limits)])


def tail_share(name: Latency) -> float:
    """The share of the requests that may be over the limit. No one request decides a mean."""
    percent = metrics.percent_of(name)
    return 1 if percent is None else 1 - percent / 100


def rounding_deviation(points: Sequence[Run], limits: Mapping[Latency, float]) -> float:
    """The noise that rounding a capacity down leaves in its log. One stream is a large step among few."""
    holding, failing = bracket(points, limits)
    if not holding or not failing:
        return ROUNDING_DEVIATION
    is_close_call = min(1 / max(metrics.strain(holding, limits), 1e-9), metrics.strain(failing, limits)) < _CLOSE_CALL
    ratio = min(load_of(failing) / load_of(holding), metrics.throughput(failing) / metrics.throughput(holding))
    step = math.log(ratio) if is_close_call and ratio > 1 else 0
    return max(ROUNDING_DEVIATION, step / math.sqrt(12))


def is_settled(points: Sequence[Run], limits: Mapping[Latency, float]) -> bool:
    """Whether no other rung could change the capacity."""
    holding, failing = bracket(points, limits)
    if holding and failing:
        return not loads_between(load_of(holding), load_of(failing), is_rate=holding.rate is not None)
    if failing:
        return _is_lowest_load(failing)
    return holding is not None and _is_highest_load(holding, points)


def _is_lowest_load(point: Run) -> bool:
    if point.rate is None:
        return point.concurrency == 1
    return point.rate * metrics.mean_request_seconds(point) <= _IDLE


def _is_highest_load(point: Run, points: Sequence[Run]) -> bool:
    """A limit on TPOT alone holds however many requests wait, so the search ends where more of them serve no more."""
    halves = [other for other in points if load_of(other) <= load_of(point) / 2]
    is_saturated = any(metrics.throughput(point) < _SATURATED * metrics.throughput(half) for half in halves)
    return is_saturated or point.concurrency == MAX_CONCURRENCY


def deciding_runs(measurement: Measurement, goal: Goal) -> Sequence[Run]:
    """The runs that the score depends on. A load far over the capacity says only that it is."""
    if goal.metric != "capacity":
        return measurement.all_runs
    failing = bracket(measurement.all_runs, goal.limits).failing
    return [*measurement.runs, failing] if failing and failing not in measurement.runs else measurement.runs


def server_error(point: Run) -> str | None:
    """The first error that too high a load does not explain."""
    errors = (sample.error for sample in point.samples if sample.error)
    return next((error for error in errors if not error.startswith(_OVERLOAD_ERRORS)), None)
