"""The answer to a frontier: its commands in order of load, and the curve that they make up."""

from typing import Any, Literal, NamedTuple

from arbor_schemas.analysis import evidence, frontier
from arbor_schemas.analysis.frontier import Loads
from arbor_schemas.events import Gain, ResultProposed
from arbor_schemas.measurements import Command, Run
from arbor_schemas.settings import Settings
from arbor_schemas.state import ROOT, Comparison, State, Trial
from arbor_schemas.views.handed_back import as_written, without_host


class Segment(NamedTuple):
    """One range of loads, and the command to serve it with. A command can have two ranges, around another's."""

    kind: Literal["main", "part", "original"]
    node: int
    settings: Settings
    command: Command
    loads: Loads
    label: str  # such as `4 to 16 streams`
    gain: Gain | None  # over the original, at these loads; None for the original itself
    before: tuple[Trial, ...]  # the original's launches; those of the same pairs, unless this is the original
    after: tuple[Trial, ...]


class CurvePoint(NamedTuple):
    load: float
    node: int  # that serves this load
    devices: int
    runs: tuple[Run, ...]  # one from each launch


def segments(state: State) -> list[Segment]:
    """They cover the whole curve. Empty for other goals, and until there is a result."""
    result = state.result
    if result is None or state.spec.goal.metric != "frontier":
        return []
    proved = _main_segments(state, result)
    for part in result.parts:
        comparison = state.comparisons[part.comparison]
        proved.append(_proved_segment(state, "part", comparison, comparison.loads, part.gain))
    left_over = set(frontier.curve_loads(state)).difference(*(segment.loads for segment in proved))
    unchanged = [_original_segment(state, loads) for loads in frontier.ranges(state, left_over)]
    return sorted(proved + unchanged, key=lambda segment: segment.loads)


def curve(state: State, side: Literal["before", "after"]) -> list[CurvePoint]:
    """Stitched from the segments, so both sides of each load come from the same pairs."""
    stitched = []
    for segment in segments(state):
        node, trials = (ROOT, segment.before) if side == "before" else (segment.node, segment.after)
        devices = max(trial.measurement.devices for trial in trials if trial.measurement)
        for load in segment.loads:
            stitched.append(CurvePoint(load, node, devices, tuple(frontier.points(trial)[load] for trial in trials)))
    return stitched


def segment_rows(state: State) -> list[dict[str, Any]]:
    """For `--json`."""
    return [
        {
            "kind": segment.kind,
            "node": segment.node,
            "loads": list(segment.loads),
            "gain": segment.gain.model_dump() if segment.gain else None,
            "settings": segment.settings,
            "command": list(segment.command.words),
            "env": segment.command.env,
        }
        for segment in segments(state)
    ]


def _main_segments(state: State, result: ResultProposed) -> list[Segment]:
    main = frontier.main_comparison(state, result)
    if main is None:
        return []
    whole = frontier.curve_loads(state)
    if not result.ceded_loads:
        return [_proved_segment(state, "main", main, whole, result.gain)]
    ranges = frontier.ranges(state, set(whole) - set(result.ceded_loads))
    return [_proved_segment(state, "main", main, loads, frontier.range_gain(state, main, loads)) for loads in ranges]


def _proved_segment(
    state: State, kind: Literal["main", "part"], comparison: Comparison, loads: Loads, gain: Gain | None
) -> Segment:
    after, before = zip(*evidence.pairs(state, comparison), strict=True)
    node = state.nodes[comparison.node]
    label = frontier.describe_loads(state, loads)
    return Segment(kind, node.id, node.settings, _command(state, after), loads, label, gain, before, after)


def _original_segment(state: State, loads: Loads) -> Segment:
    launches = tuple(evidence.launches_of(state, {}))
    label = frontier.describe_loads(state, loads)
    return Segment("original", ROOT, {}, _command(state, launches), loads, label, None, launches, launches)


def _command(state: State, launches: tuple[Trial, ...]) -> Command:
    """As it was last launched, since only a profiler knows how settings are spelt."""
    measurement = launches[-1].measurement
    if measurement and measurement.command:
        return without_host(state, measurement.command)
    return as_written(state.spec.serve)
