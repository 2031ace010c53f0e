"""Confirmation: the comparison of a node with the baseline, on which both vote to keep it."""

import math
from statistics import fmean

from arbor_orchestrator.proof import comparisons
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.analysis import evidence
from arbor_schemas.events import Event, KeepProposed, NodeClosed
from arbor_schemas.state import Comparison, State

_FINAL_LAUNCHES = 2  # at least: a keep is worthless without the final comparison after it


def carry_on(turn: Turn) -> Decision | None:
    state = turn.state
    comparison = state.comparisons[-1] if state.comparisons else None
    if comparison is None or comparison.purpose != "confirm" or not comparisons.current(state, comparison):
        return None
    if closed := _failure(state, comparison):
        return [closed]
    if arm := comparisons.next_launch(turn, comparison, held_back=_FINAL_LAUNCHES):
        return [arm]
    return WAIT if comparisons.under_way(state, comparison) else [_conclude(state, comparison)]


def _failure(state: State, comparison: Comparison) -> NodeClosed | None:
    if comparison.refused:
        return _revert(comparison, f"refused: {state.proposals[-1].reason}")
    if blamed := comparisons.culprit(state, comparison):
        return comparisons.close_for(blamed)
    if state.forbids(state.nodes[comparison.node].settings):
        return _revert(comparison, "it lies in a forbidden region")
    if comparison.method == 1:
        return _revert(comparison, "an earlier release began this confirmation, so it is begun again")
    return None


def _conclude(state: State, comparison: Comparison) -> Event:
    gain = evidence.confirmation(state, comparison)
    if gain and gain.low > 1:
        trials = state.standing(comparison)
        return KeepProposed(proposal=len(state.proposals), comparison=comparison.id, trials=trials, gain=gain)
    logs = evidence.differences(state, comparison)
    seen = f"fresh launches read {math.exp(fmean(logs)):.2f}x the baseline" if logs else "no pair of launches was sound"
    return _revert(comparison, f"not confirmed: {seen}")


def _revert(comparison: Comparison, reason: str) -> NodeClosed:
    return NodeClosed(node=comparison.node, outcome="reverted", reason=reason)
