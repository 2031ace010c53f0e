"""What a trial's order says of its load: the pattern of its arrivals, and the loads to measure."""

from statistics import geometric_mean
from typing import Any

from arbor_schemas.analysis import frontier, loads
from arbor_schemas.analysis.evidence import is_sound_measurement, launches_of
from arbor_schemas.events import Purpose
from arbor_schemas.state import ROOT, State

_GPU_CONCURRENCIES = (4, 8, 16, 32, 64, 128, 256, 512)
_CPU_CONCURRENCIES = (1, 2, 4, 8, 16)
_RATE_FACTORS = (0.25, 0.5, 1, 2)  # of the workload's rate

# Shares of the time budget.
_CAPACITY_POINT_SHARE = 1 / 40  # for the requests that count in one point
_FRONTIER_POINTS_SHARE = 1 / 20  # for those of all a launch's points
_LONG_POINTS_SHARE = 1 / 20  # that longer points may add to a launch of a comparison

_MAX_POINT_FACTOR = 4  # a p95 of TTFT from the usual number of requests can misplace a capacity by a fifth
_TYPICAL_POINTS = 5  # in a search that starts nearby


def pattern(state: State, purpose: Purpose, pair_seed: int | None, comparison: int | None = None) -> int | None:
    """All launches get the same arrivals and lengths, so that luck in those is not taken for a gain or for noise.

    Each pair of the final comparison, or of a part's, gets its own: no headline rests on the pattern tuned for.
    """
    spec = state.spec
    if not spec.workload.rate and not spec.goal.chooses_loads:
        return None
    if purpose != "final" and not _part_loads(state, comparison):
        return state.started.seed
    return state.started.seed + len(state.trials) if pair_seed is None else pair_seed


def load_options(state: State, node: int, comparison: int | None) -> dict[str, Any]:
    """The fields of an order for a goal that chooses its loads."""
    metric = state.spec.goal.metric
    if metric == "frontier":
        seconds = _FRONTIER_POINTS_SHARE * _time_budget(state) / len(_usual_loads(state))
        return {"point_seconds": seconds, **_frontier_options(state, comparison)}
    if metric != "capacity":
        return {}
    return {
        "start_load": _expected_capacity(state, node) if comparison is None else _pair_start(state, comparison),
        "point_factor": 1 if comparison is None else _long_point_factor(state),
        "point_seconds": _CAPACITY_POINT_SHARE * _time_budget(state),
    }


def long_points_seconds(state: State) -> float:
    """What longer points add to a launch of a comparison."""
    return (_long_point_factor(state) - 1) * _search_seconds(state)


def spare_point_seconds(state: State) -> float:
    """For a trial's time limit. Points that fail end early, so a candidate can take far longer than the original."""
    return _TYPICAL_POINTS * _CAPACITY_POINT_SHARE * _time_budget(state) if state.spec.goal.metric == "capacity" else 0


def _time_budget(state: State) -> float:
    """As it was at the start. Time that is added later must not make one arm's points longer than the other's."""
    return state.started.spec.budget.time


def _long_point_factor(state: State) -> int:
    seconds = _search_seconds(state)
    return min(_MAX_POINT_FACTOR, 1 + int(_LONG_POINTS_SHARE * _time_budget(state) / seconds)) if seconds else 1


def _search_seconds(state: State) -> float:
    """The time that the points of one launch take, by the original's point at its capacity. 0 for other goals."""
    if state.spec.goal.metric != "capacity":
        return 0
    for trial in state.trials:  # planning asks many times, and the calibration comes first
        if trial.order.purpose == "calibrate" and trial.measurement and is_sound_measurement(trial):
            return _TYPICAL_POINTS * trial.measurement.runs[0].end
    return 0


def _pair_start(state: State, comparison: int) -> float | None:
    """A noisy search tends to end near its start, so both arms begin at the same load."""
    arms = state.comparisons[comparison].node, state.comparisons[comparison].against
    capacities = [_expected_capacity(state, arm) for arm in arms]
    return geometric_mean(filter(None, capacities)) if any(capacities) else None


def _expected_capacity(state: State, node: int) -> float | None:
    """From the launches of this node or of its nearest ancestor. Those of comparisons would move it between arms."""
    lineage = [state.nodes[ROOT], *state.path(node)]
    for ancestor in reversed(lineage):
        launches = [trial for trial in launches_of(state, ancestor.settings) if trial.order.comparison is None]
        runs = [trial.measurement.runs[0] for trial in launches if trial.measurement]
        if runs:
            return geometric_mean(map(loads.load_of, runs))
    return None


def _part_loads(state: State, comparison: int | None) -> tuple[float, ...]:
    return () if comparison is None else state.comparisons[comparison].loads


def _frontier_options(state: State, comparison: int | None) -> dict[str, Any]:
    """The original's first launch finds how many of the loads it can take."""
    if known := _part_loads(state, comparison) or frontier.curve_loads(state):
        return {"loads": known}
    return {"loads": _usual_loads(state), "trim_loads": True}


def _usual_loads(state: State) -> tuple[float, ...]:
    workload = state.spec.workload
    if workload.rate:
        return tuple(factor * workload.rate for factor in _RATE_FACTORS)
    on_cpu = state.survey is None or state.survey.hardware.kind == "cpu"
    return tuple(sorted(workload.sweep)) or (_CPU_CONCURRENCIES if on_cpu else _GPU_CONCURRENCIES)
