"""What a campaign comes to: whether the limits are met, at what load, and the gain."""

from collections.abc import Iterator

from arbor_cli.view import frontier, measuring, notices, wording
from arbor_cli.view import points as words
from arbor_schemas.analysis import evidence
from arbor_schemas.spec import Goal, Spec
from arbor_schemas.state import ROOT, State
from arbor_schemas.views import answer, points, summary
from arbor_schemas.views.answer import DeviceChange
from arbor_schemas.views.ending import ending
from arbor_schemas.views.points import Performance, Point

_TRY_CAPACITY = "To find the highest load at which they hold, run with goal: {metric: capacity}."


def short_outcome(state: State) -> str:
    """For a list of campaigns."""
    result = state.result
    assert result
    if result.stop_reason == "failed":
        return ""
    if state.started.mode != "tune":
        return measuring.short_outcome(state)
    if result.parts or result.ceded_loads:
        proved = [segment for segment in frontier.shown_segments(state) if segment.gain]
        gain = ", ".join(f"{segment.gain} at {words.load_range(segment.loads, state.spec)}" for segment in proved)
    elif ending(state) == "nothing_tried":
        gain = "nothing tried"
    elif not result.gain or result.node == ROOT:
        gain = "no gain shown"
    elif summary.ratios_mislead(state):
        gain = "a launch of the original missed them at every load"
    else:
        gain = f"{result.gain}{notices.device_change_suffix(answer.device_change(state, result.node))}"
    limits = short_limits(state)
    return f"{limits}; {gain}" if limits else gain


def short_limits(state: State) -> str:
    """Of the result, or the best command so far. Empty without limits."""
    _, after = points.before_and_after(state)
    if after is None or not state.spec.goal.limits:
        return ""
    if not after.point["limits_met"]:
        return "limits missed"
    if state.spec.goal.chooses_loads:
        return f"limits met up to {words.load_text(after.point['load'], state.spec)}"
    return "limits met"


def limit_lines(state: State) -> list[str]:
    """Of the result, or the best command so far. Empty without limits."""
    before, after = points.before_and_after(state)
    spec = state.spec
    if before is None or after is None or not spec.goal.limits or state.started.mode != "tune":
        return []
    original = before.point if points.is_changed(state) else None
    if not spec.goal.chooses_loads:
        advice = [] if state.result or after.point["limits_met"] else [_TRY_CAPACITY]  # at the end it is a next step
        return [*_fixed_load_lines(original, after.point, spec), *advice]
    if not after.point["limits_met"]:
        lowest = words.load_text(after.point["load"], spec)
        return [
            f"The limits are missed at every load measured. Even at {lowest}, {words.why_missed(after.point, spec)}."
        ]
    return list(_capacity_lines(original, after, spec, words.device_name(state)))


def _fixed_load_lines(original: Point | None, point: Point, spec: Spec) -> Iterator[str]:
    """`original` is None where the point is the original's own."""
    load = words.load_text(point["load"], spec)
    if point["limits_met"]:
        yield f"The limits are met at {load}: {words.against_limits(point['latencies'], spec)}."
        if original and not original["limits_met"]:
            yield f"The original misses them: {words.why_missed(original, spec)}."
        return
    why = words.why_missed(point, spec)
    if original is None:
        yield f"The original does not meet the limits at {load}: {why}."
    elif original["limits_met"]:
        yield f"The result does not meet the limits at {load}: {why}."
        yield f"The original just does, with {words.latencies_text(original['latencies'])}."
    else:
        yield f"Neither command meets the limits at {load}: with the changes, {why}."
        yield f"The original has {words.latencies_text(original['latencies'])}."


def _capacity_lines(original: Point | None, after: Performance, spec: Spec, device: str) -> Iterator[str]:
    point = after.point
    earlier = ""
    if original and original["limits_met"]:
        earlier = f", from {words.load_number(original['load'])} and {wording.number(original['throughput'])}"
    elif original:
        lowest = words.load_text(original["load"], spec)
        why = words.why_missed(original, spec)
        missed = f"which the original misses at every load measured: even at {lowest}, its {why}"
        yield f"The changed command meets the limits, {missed}."
    label = "Capacity" if spec.goal.metric == "capacity" else "The highest load measured within the limits"
    served = f"{words.load_text(point['load'], spec)} and {wording.number(point['throughput'])} tokens/s per {device}"
    yield f"{label}: {served}{earlier}, within {words.latencies_text(spec.goal.limits)}."
    yield _binding_limit(after, spec)


def _binding_limit(performance: Performance, spec: Spec) -> str:
    higher = (point for point in performance.curve if (point["load"] or 0) > (performance.point["load"] or 0))
    failing = next((point for point in higher if not point["limits_met"]), None)
    if failing is None:
        reason = "more load served no more tokens" if spec.goal.metric == "capacity" else "no higher load was measured"
        return f"No limit binds: {reason}."
    binding = " and ".join(map(words.latency_name, words.missed_limits(failing, spec))) or "the server's speed"
    return f"What binds is {binding}: at {words.load_text(failing['load'], spec)}, {words.why_missed(failing, spec)}."


def metric_name(goal: Goal, change: DeviceChange | None) -> str:
    if goal.metric == "capacity":
        return "tokens/s per device within the limits"
    if goal.metric == "frontier":
        return "speed over the whole curve"
    return f"{goal.metric} per device" if change and wording.is_rate(goal) else goal.metric


def gain_lines(state: State, change: DeviceChange | None) -> Iterator[str]:
    result = state.result
    assert result
    if result.node == ROOT and result.parts:
        yield "No one command gains over the whole curve, but those below gain at their own loads."
        return
    if ending(state) == "nothing_tried":
        why = "" if len(evidence.calibrations(state)) > 1 else result.message
        yield f"No change was tried, so the result is your original command. {why}".strip()
    elif result.node == ROOT:
        yield f"No gain was shown, so the result is your original command. {result.message}".strip()
    elif state.reopenings and result.message:
        yield result.message
    gain = result.gain
    if gain is None:
        return
    assert result.comparison is not None
    pairs = wording.count(len(evidence.pairs(state, state.comparisons[result.comparison])), "pair")
    if summary.ratios_mislead(state):
        yield f"This is from {pairs} of fresh launches. {notices.NO_RATIO}"
        return
    label = "Measured" if result.node == ROOT else "Gain"
    if result.ceded_loads:
        label = "Gain of the main command alone"
    basis = f"95% interval {gain.low:.2f} to {gain.high:.2f}, from {pairs} of fresh launches"
    yield f"{label}: {gain.ratio:.2f}x the original in {metric_name(state.spec.goal, change)} ({basis})"
