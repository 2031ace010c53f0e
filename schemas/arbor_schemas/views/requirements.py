"""What `--require` asks of a campaign. A requirement is met only if the log shows it: what is unknown is not met."""

from collections.abc import Callable, Iterable
from typing import Literal

from arbor_schemas.analysis import evidence
from arbor_schemas.analysis.rival import RIVAL
from arbor_schemas.measurements import Measurement
from arbor_schemas.spec import Spec
from arbor_schemas.state import State
from arbor_schemas.views import frontier, measuring, points
from arbor_schemas.views.accuracy import AccuracySummary, accuracy_summary
from arbor_schemas.views.ending import ending
from arbor_schemas.views.points import Performance, Point
from arbor_schemas.views.summary import best_node

Requirement = Literal["gain", "limits", "accuracy"]

_WHY_NO_GAIN = {
    "unproved": "the kept changes were not proved against the original",
    "refused_for_accuracy": "what was faster lost too much accuracy",
    "no_gain": "no change was proved faster than the original",
    "nothing_tried": "no change was tried",
}
_WHY_UNCHECKED = {
    "original_varies": "the original's own answers vary too much for damage to show",
    "not_probed": "no launch was probed",
    "not_scored": "it was not scored on your task",
}


def impossible(requirement: Requirement, spec: Spec, mode: str) -> str | None:
    """Why no campaign of this kind could show it, whatever it measures."""
    if requirement == "limits" and not spec.goal.limits:
        return "there are no limits to meet; set goal.limits in the campaign file, as in {ttft_p95: 500ms}"
    if requirement != "limits" and mode == "bench":
        return "bench has no other command to set this one against; use arbor compare"
    return None


def unmet(state: State, required: Iterable[Requirement]) -> dict[Requirement, str]:
    """Those that are not shown, each with the reason."""
    reasons = {
        name: impossible(name, state.spec, state.started.mode) or _why_no_result(state) or _CHECKS[name](state)
        for name in required
    }
    return {name: reason for name, reason in reasons.items() if reason}


def _why_no_result(state: State) -> str | None:
    if state.result is None:
        return "the campaign has not finished"
    return "the campaign failed" if state.result.stop_reason == "failed" else None


def _why_no_gain(state: State) -> str | None:
    assert state.result
    if not state.started.rival:
        return _WHY_NO_GAIN.get(ending(state))
    gain = state.result.gain
    if gain is None:
        return "there is no ratio of B to A"
    return None if gain.low > 1 else f"B is {gain} of A, and that interval does not lie above 1"


def _why_not_within_limits(state: State) -> str | None:
    performance = _answer_performance(state)
    if performance is None:
        return "the latencies were not measured"
    point = performance.point
    if not point["limits_met"]:
        return _misses(point, state.spec)
    if unknown := [name for name in state.spec.goal.limits if name not in point["latencies"]]:
        return f"{', '.join(unknown)} could not be measured on this workload"
    if requests := evidence.reduced_request_count(state):
        return (
            f"they held for only {requests} of the workload's {state.spec.workload.requests} requests; raise --budget"
        )
    return _why_not_in_every_launch(state)


def _why_not_in_every_launch(state: State) -> str | None:
    """A mean can hide a launch that missed the limits, and production gets a single launch."""
    launches = _answer_launches(state)
    performances = filter(None, (points.performance([launch], state.spec) for launch in launches))
    missed = [performance.point for performance in performances if not performance.point["limits_met"]]
    if not missed:
        return None
    return f"they were missed in {len(missed)} of {len(launches)} launches, where {_misses(missed[0], state.spec)}"


def _misses(point: Point, spec: Spec) -> str:
    limits = spec.goal.limits
    misses = [
        f"{name} is {1000 * seconds:,.1f} ms against a limit of {1000 * limits[name]:,g} ms"
        for name, seconds in point["latencies"].items()
        if seconds > limits[name]
    ]
    return ", and ".join(misses) or "requests fail, or their queue keeps growing"


def _answer_performance(state: State) -> Performance | None:
    if state.started.mode == "tune":
        return points.before_and_after(state)[1]
    return measuring.compared(state)[1] if state.started.rival else measuring.benched(state)


def _answer_launches(state: State) -> list[Measurement]:
    """Of a frontier's commands, that for the lowest loads."""
    if segments := frontier.segments(state):
        return [trial.measurement for trial in segments[0].after if trial.measurement]
    return points.unbiased_launches(state, RIVAL if state.started.rival else best_node(state))


def _why_not_accurate(state: State) -> str | None:
    if state.started.rival and not measuring.pair_count(state):
        return "no launch of B counted"
    for found in _answer_accuracies(state):
        if found["violations"]:
            return "; ".join(violation.removeprefix("accuracy: ") for violation in found["violations"])
        if found["reason"]:
            return f"it was not checked: {_WHY_UNCHECKED[found['reason']]}"
    return None


def _answer_accuracies(state: State) -> list[AccuracySummary]:
    """Of every command that is handed back."""
    if state.started.rival:
        return [measuring.rival_accuracy(state)]
    parts = [segment.node for segment in frontier.segments(state) if segment.kind == "part"]
    return [accuracy_summary(state, node) for node in (None, *parts)]


_CHECKS: dict[Requirement, Callable[[State], str | None]] = {
    "gain": _why_no_gain,
    "limits": _why_not_within_limits,
    "accuracy": _why_not_accurate,
}
