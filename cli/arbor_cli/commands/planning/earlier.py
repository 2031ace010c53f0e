"""Which earlier campaigns a plan borrows from: one for the survey, and one for the time of a launch."""

from collections.abc import Sequence

from arbor_cli.commands.outlines import Outline
from arbor_schemas.spec import Spec
from arbor_schemas.state import State
from arbor_schemas.views.knowledge import context, similarity


def last_surveyed(spec: Spec, earlier: Sequence[Outline]) -> str | None:
    """The latest campaign with this very command, environment and folder."""
    surveyed = (other for other in reversed(earlier) if other.context)
    return next((other.campaign for other in surveyed if other.started.spec.serve == spec.serve), None)


def closest_timed(state: State, earlier: Sequence[Outline]) -> str | None:
    """The campaign that is most like this one, and among equals the latest."""

    def closeness(other: Outline) -> tuple[bool, bool, float]:
        assert other.context
        has_all_checks = other.started.mode == "tune"
        return is_same_setup(state.spec, other.started.spec), has_all_checks, similarity(context(state), other.context)

    timed = [other for other in reversed(earlier) if other.calibrated and _is_same_server(state, other)]
    return max(timed, key=closeness).campaign if timed else None


def is_same_setup(ours: Spec, theirs: Spec) -> bool:
    same_goal = (ours.goal.metric, ours.goal.limits) == (theirs.goal.metric, theirs.goal.limits)
    return same_goal and ours.serve == theirs.serve and ours.workload == theirs.workload


def _is_same_server(state: State, other: Outline) -> bool:
    """The time of another engine, model or device says too little. A server at a URL was never launched."""
    here, there = context(state), other.context
    if there is None or other.started.url or here.hardware != there.hardware:
        return False
    is_same_command = state.spec.serve.command == other.started.spec.serve.command
    return is_same_command or (bool(here.model) and (here.engine, here.model) == (there.engine, there.model))
