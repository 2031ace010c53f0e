"""What a server does at one load: its throughput, its latencies, and whether they are within the limits."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median_low
from typing import Any, Literal, NamedTuple, TypedDict

from arbor_schemas.analysis import evidence, loads, metrics
from arbor_schemas.measurements import Measurement, Run
from arbor_schemas.spec import Latency, Spec
from arbor_schemas.state import ROOT, State, Trial
from arbor_schemas.views import frontier


class Point(TypedDict):
    """Means over the launches that measured this load. Times are in seconds."""

    load: float | None  # requests at once, or requests a second if the workload has a rate
    devices: int
    throughput: float  # output tokens a second, per device
    ttft_p95: float | None
    tpot_p95: float | None
    limits_met: bool  # also where there are no limits, unless a request failed or the queue kept growing
    user_speed: float  # output tokens a second that one user gets, the wait for the first included
    latencies: dict[Latency, float]  # those that have a limit
    launches: int


class Performance(NamedTuple):
    """One configuration, over its launches."""

    point: Point  # at the workload's own load; where Arbor chooses the loads, at the highest within the limits
    curve: list[Point]  # from the lowest load up


def run_point(run: Run, devices: int, spec: Spec) -> Point:
    return mean_point([run], devices, spec)


def mean_point(runs: Sequence[Run], devices: int, spec: Spec) -> Point:
    """The runs are all at one load."""
    limits = spec.goal.limits
    means = {name: _mean_latency(runs, name) for name in limits}
    latencies = {name: seconds for name, seconds in means.items() if seconds is not None}
    within_limits = all(seconds <= limits[name] for name, seconds in latencies.items())
    return Point(
        load=runs[0].load or spec.workload.rate,
        devices=devices,
        throughput=fmean(map(metrics.throughput, runs)) / max(1, devices),
        ttft_p95=_mean_latency(runs, "ttft_p95"),
        tpot_p95=_mean_latency(runs, "tpot_p95"),
        limits_met=within_limits and all(map(_kept_up, runs)),
        user_speed=fmean(map(metrics.user_speed, runs)),
        latencies=latencies,
        launches=len(runs),
    )


def _mean_latency(runs: Sequence[Run], name: str) -> float | None:
    known = [seconds for run in runs if (seconds := metrics.latency(run, name)) is not None]
    return fmean(known) if known else None


def _kept_up(run: Run) -> bool:
    """Only a steady run can show a growing queue: any other starts with an empty server."""
    return metrics.limits_hold(run, {}) if run.steady else metrics.success_rate(run) == 1


def curve(measurements: Sequence[Measurement], spec: Spec) -> list[Point]:
    """A point for each load that any of these launches measured, from the lowest up."""
    runs = defaultdict[float, list[Run]](list)
    for measurement in measurements:
        for run in measurement.all_runs:
            if run.load or run is measurement.runs[0]:
                runs[run.load or 0].append(run)
    is_mixed = 0 in runs  # a rate, and a sweep of concurrencies, have no common axis
    return [mean_point(runs[load], measurements[0].devices, spec) for load in ([0] if is_mixed else sorted(runs))]


def performance(measurements: Sequence[Measurement], spec: Spec) -> Performance | None:
    """None if none of these launches of one configuration was timed."""
    timed = [measurement for measurement in measurements if measurement.runs]
    if not timed:
        return None
    if spec.goal.metric == "frontier":
        points = curve(timed, spec)
        return Performance(highest_within_limits(points), points)
    if spec.goal.metric == "capacity":
        timed = _middle_launches(timed, spec)
    point = mean_point([measurement.runs[0] for measurement in timed], timed[0].devices, spec)
    return Performance(point, curve(timed, spec))


def highest_within_limits(points: Sequence[Point]) -> Point:
    """The highest point of a curve up to which the limits hold, or else its lowest."""
    highest = points[0]
    for point in points:
        if not point["limits_met"]:
            break
        highest = point
    return highest


def _middle_launches(measurements: Sequence[Measurement], spec: Spec) -> list[Measurement]:
    """Those with the low median of the capacities. A mean would state a load that was never measured."""

    def capacity(measurement: Measurement) -> tuple[bool, float]:
        run = measurement.runs[0]
        return metrics.limits_hold(run, spec.goal.limits), loads.load_of(run)

    middle = median_low(map(capacity, measurements))
    return [measurement for measurement in measurements if capacity(measurement) == middle]


def before_and_after(state: State) -> tuple[Performance | None, Performance | None]:
    """Of the original, and of the result or the best command so far. A frontier's result is all its commands."""
    if is_changed(state) and frontier.segments(state):
        return _stitched(state, "before"), _stitched(state, "after")
    best = state.result.node if state.result else state.baseline
    if state.started.rival and state.comparisons:  # a `compare` hands back nothing, and B comes after A
        best = state.comparisons[0].node
    before, after = compared_launches(state, best)
    return performance(before, state.spec), performance(after, state.spec)


def is_changed(state: State) -> bool:
    """Whether any other command than the original is handed back, or would be."""
    result = state.result
    return (result.node != ROOT or bool(result.parts)) if result else state.baseline != ROOT


def _stitched(state: State, side: Literal["before", "after"]) -> Performance:
    points = [mean_point(point.runs, point.devices, state.spec) for point in frontier.curve(state, side)]
    return Performance(highest_within_limits(points), points)


def compared_launches(state: State, node: int) -> tuple[list[Measurement], list[Measurement]]:
    """Of the original and of this node: from the final comparison, as the headline is, once there is one."""
    result = state.result
    if result and result.comparison is not None:
        comparison = state.comparisons[result.comparison]
        pairs = evidence.pairs(state, comparison)
        before = _measurements([pair.incumbent for pair in pairs])
        if node == comparison.node:
            return before, _measurements([pair.candidate for pair in pairs])
        if node == ROOT:
            return before, before
    return unbiased_launches(state, ROOT), unbiased_launches(state, node)


def unbiased_launches(state: State, node: int) -> list[Measurement]:
    """Without its screens, if it has other launches: a node is selected for a lucky screen."""
    trials = evidence.launches_of(state, state.nodes[node].settings)
    return _measurements([trial for trial in trials if trial.order.purpose != "screen"] or trials)


def _measurements(trials: Sequence[Trial]) -> list[Measurement]:
    return [trial.measurement for trial in trials if trial.measurement]


def points_json(state: State) -> dict[str, Any]:
    before, after = before_and_after(state)
    return {
        "before": before.point if before else None,
        "after": after.point if after else None,
        "curve": {"before": before.curve if before else [], "after": after.curve if after else []},
        "limits": dict(state.spec.goal.limits),
        "limits_met": after.point["limits_met"] if after else None,
    }
