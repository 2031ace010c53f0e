"""Where a frontier's curve ends. The original's first launch climbs the loads, and later ones measure those it kept."""

from collections.abc import Sequence
from itertools import pairwise

from arbor_schemas.analysis import metrics
from arbor_schemas.measurements import MAX_GENERATOR_BUSY, Run

_MIN_POINTS = 3  # however slow the server is
_SATURATED = 1.1  # twice the streams get less than this many times the throughput
_SATURATED_POINTS = 2  # in a row. They stay in the curve, since a command with larger batches gains only there


def reason_to_end(points: Sequence[Run], max_point_seconds: float | None, are_users_loads: bool) -> str:
    """Why to measure no higher load; empty to go on. The user's own loads are measured while they can be."""
    last = points[-1]
    if obstacle := _obstacle(last):
        return f"at a load of {last.load:g}, {obstacle}"
    if are_users_loads or len(points) < _MIN_POINTS:
        return ""
    if max_point_seconds is not None and last.end > max_point_seconds:
        return "higher loads would take too long for budget.time"
    throughputs = map(metrics.throughput, points[-_SATURATED_POINTS - 1 :])
    is_saturated = all(higher < _SATURATED * lower for lower, higher in pairwise(throughputs))
    return "more load gave the original no more throughput" if is_saturated else ""


def within_reach(points: Sequence[Run]) -> list[Run]:
    """Without a last point that could not be measured, since a ratio to it would mean nothing."""
    return list(points[:-1] if len(points) > 1 and _obstacle(points[-1]) else points)


def _obstacle(point: Run) -> str:
    if error := metrics.first_error(point):
        return f"a request to the original failed with {error}"
    if not metrics.limits_hold(point, {}):
        return "the original's queue kept growing"
    return "the load generator could not keep up" if point.usage.generator > MAX_GENERATOR_BUSY else ""
