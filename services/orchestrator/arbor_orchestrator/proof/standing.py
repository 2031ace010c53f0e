"""A reopened campaign's choice between its new result and the one that it had proved before."""

import math
from statistics import fmean

from arbor_schemas.events import ResultProposed, StopReason
from arbor_schemas.protocol.rules.reopening import is_repeat, standing_result
from arbor_schemas.state import ROOT, State
from arbor_schemas.views import frontier


def repeat_if_unmoved(state: State, reason: StopReason) -> ResultProposed | None:
    """A baseline that has been proved needs no second final comparison, and gets none."""
    standing = standing_result(state)
    if standing is None or standing.node != state.baseline:
        return None
    return _repeat(state, standing, reason, "No further change was confirmed as a gain.")


def better_result(state: State, new: ResultProposed) -> ResultProposed:
    standing = standing_result(state)
    if standing is None or is_repeat(state, new) or _replaces(state, new, standing):
        return new
    return _repeat(state, standing, new.stop_reason, new.message or "What was found since measured no better.")


def _replaces(state: State, new: ResultProposed, standing: ResultProposed) -> bool:
    """A new keep has beaten the standing one in pairs, which tell more than two headlines do.

    So it loses only if their intervals lie apart. Choosing the higher of the two would also inflate the headline.
    No pairs set a frontier's parts against a new keep, so there the whole curves decide.
    """
    if new.node == ROOT and not new.parts:
        return False
    if new.node == ROOT or standing.parts:
        return _mean_log_gain(state, new) > _mean_log_gain(state, standing)
    assert new.gain and standing.gain
    return new.gain.high >= standing.gain.low


def _mean_log_gain(state: State, result: ResultProposed) -> float:
    segments = frontier.segments(state.replace(result=result))
    return fmean(math.log(segment.gain.ratio) if segment.gain else 0 for segment in segments for _ in segment.loads)


def _repeat(state: State, standing: ResultProposed, reason: StopReason, why: str) -> ResultProposed:
    message = f"{why} The earlier result stands."
    return standing.model_copy(update={"proposal": len(state.proposals), "stop_reason": reason, "message": message})
