"""Guardrails on a launch whose loads Arbor chose: its points must be those ordered, and must give what it reports."""

from collections.abc import Iterator

from arbor_schemas.analysis import loads, metrics
from arbor_schemas.events import Finding
from arbor_schemas.measurements import Measurement
from arbor_schemas.state import State, Trial


def wrong_points(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    if not state.spec.goal.chooses_loads or any(map(loads.server_error, measurement.all_runs)):
        return
    if problem := _wrong_loads(state, trial, measurement) or _different_prompts(state, trial, measurement):
        yield Finding(rule="workload", detail=problem)


def errors_at_other_loads(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    """A server may shed too high a load. Any other error is a fault, and must not pass for a lower capacity."""
    is_yardstick = state.spec.goal.metric == "frontier" and not trial.settings  # each of its points divides a gain
    for point in measurement.other_points:
        shed = metrics.first_error(point) if is_yardstick else None
        if error := loads.server_error(point) or shed:
            yield Finding(rule="failed_requests", detail=f"at a load of {point.load:g}, a request failed: {error}")


def _wrong_loads(state: State, trial: Trial, measurement: Measurement) -> str | None:
    limits = state.spec.goal.limits
    points = measurement.curve
    if not all(point.steady and point.load for point in points):
        return "it was not measured in the steady state; its profiler may be of an earlier release"
    if measurement.runs != (loads.main_point(points, state.spec.goal),):
        return "the load that it reports is not the highest within the limits"
    if trial.order.loads:
        ordered = sorted(trial.order.loads)[: len(points) if trial.order.trim_loads else None]
        is_as_ordered = [point.load for point in points] == ordered
        return None if is_as_ordered else "it did not run at the loads that were ordered"
    return None if loads.is_settled(points, limits) else "its search for the highest load did not reach an end"


def _different_prompts(state: State, trial: Trial, measurement: Measurement) -> str | None:
    partner = state.partner(trial)
    if partner is None or partner.measurement is None or partner.verdict != "sound":
        return None
    theirs = {point.load: point.prompts for point in partner.measurement.all_runs}
    if any(theirs.get(point.load, point.prompts) != point.prompts for point in measurement.all_runs):
        return "the two arms of the pair got different prompts"
    return None
