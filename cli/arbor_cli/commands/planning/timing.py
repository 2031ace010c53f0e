"""How long a launch will take, going by earlier campaigns."""

from collections.abc import Sequence
from typing import NamedTuple

from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.measurements import Measurement
from arbor_schemas.state import State
from arbor_schemas.views.knowledge import context, similarity


class Timing(NamedTuple):
    campaign: str | None = None
    launches: Sequence[Measurement] = ()  # of its original
    same_setup: bool = False


def earlier_timing(state: State, earlier: Sequence[State]) -> Timing:
    """From the campaign that is most like this one, and among equals the latest."""
    timed = [other for other in reversed(earlier) if calibrations(other) and _is_same_server(state, other)]
    if not timed:
        return Timing()

    def closeness(other: State) -> tuple[bool, bool, float]:
        has_all_checks = other.started.mode == "tune"
        return _is_same_setup(state, other), has_all_checks, similarity(context(state), context(other))

    closest = max(timed, key=closeness)
    launches = [trial.measurement for trial in calibrations(closest) if trial.measurement]
    return Timing(closest.id, launches, _is_same_setup(state, closest))


def _is_same_server(state: State, other: State) -> bool:
    """The time of another engine, model or device says too little. A server at a URL was never launched."""
    here, there = context(state), context(other)
    if other.started.url or here.hardware != there.hardware:
        return False
    is_same_command = state.spec.serve.command == other.spec.serve.command
    return is_same_command or (bool(here.model) and (here.engine, here.model) == (there.engine, there.model))


def _is_same_setup(state: State, other: State) -> bool:
    ours, theirs = state.spec, other.spec
    same_goal = (ours.goal.metric, ours.goal.limits) == (theirs.goal.metric, theirs.goal.limits)
    return same_goal and ours.serve == theirs.serve and ours.workload == theirs.workload
