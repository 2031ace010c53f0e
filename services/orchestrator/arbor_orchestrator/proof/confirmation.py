"""Confirmation: the comparison of a node with the baseline. The Orchestrator and the Critic vote on its evidence."""

import math
from statistics import fmean

from arbor_orchestrator.proof import comparisons, planning
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.analysis import evidence
from arbor_schemas.analysis.limits import lacks_capacity
from arbor_schemas.analysis.rejudging import over_new_limit
from arbor_schemas.events import Event, KeepProposed, NodeClosed
from arbor_schemas.protocol.rules.steering import BANNED
from arbor_schemas.state import Comparison, State

_MIN_PAIRS_FOR_FUTILITY = 3
_ONE_STANDARD_ERROR = 0.16  # as a tail


def advance(turn: Turn) -> Decision | None:
    state = turn.state
    if not state.comparisons:
        return None
    comparison = state.comparisons[-1]
    if comparison.purpose != "confirm" or comparison.loads or not comparisons.is_current(state, comparison):
        return None
    if closed := close_if_failed(state, comparison):
        return [closed]
    if state.stop and _is_futile(state, comparison):
        return [_revert(comparison, "not confirmed: the campaign was stopped, and the pairs so far promised no gain")]
    reserved = planning.reserved_for_final(turn, state.nodes[comparison.node].settings)
    if arm := comparisons.next_launch(turn, comparison, reserved):
        return [arm]
    if comparisons.pending_arms(state, comparison):
        return WAIT
    return [_keep_or_revert(state, comparison)]


def close_if_failed(state: State, comparison: Comparison) -> NodeClosed | None:
    if comparison.refused:
        return _revert(comparison, f"refused: {state.proposals[-1].reason}")
    if blamed := comparisons.blamed_trial(state, comparison):
        return comparisons.close_failed_node(blamed)
    if state.forbidding_motion(state.nodes[comparison.node].settings):
        return _revert(comparison, "a constraint forbids these settings")
    if state.banned_changes(state.nodes[comparison.node].settings):
        return _revert(comparison, BANNED)
    if inaccurate := over_new_limit(state, state.nodes[comparison.node].settings):
        return _revert(comparison, inaccurate.problem_text)
    if comparison.method == 1:
        return _revert(comparison, "an earlier release began this confirmation, so it starts again")
    return None


def _is_futile(state: State, comparison: Comparison) -> bool:
    """Whether all the pairs would fail to confirm a gain, even one that is a standard error above the mean so far.

    Stopping for futility can lose a gain but never claim one, and the comparison's share of alpha stays spent.
    """
    log_ratios = evidence.log_ratios(state, comparison)
    noise = evidence.comparison_noise(state, comparison)
    if not _MIN_PAIRS_FOR_FUTILITY <= len(log_ratios) < comparison.pairs or not noise.degrees_of_freedom:
        return False
    hoped = fmean(log_ratios) + evidence.margin_of_error(noise, len(log_ratios), _ONE_STANDARD_ERROR)
    return hoped < evidence.margin_of_error(noise, comparison.pairs, evidence.alpha_spending(state, comparison))


def _keep_or_revert(state: State, comparison: Comparison) -> Event:
    gain = evidence.confirmation_gain(state, comparison)
    if gain and gain.low > 1:
        trials = state.evidence_trials(comparison)
        return KeepProposed(proposal=len(state.proposals), comparison=comparison.id, trials=trials, gain=gain)
    log_ratios = evidence.log_ratios(state, comparison)
    if not log_ratios:
        return _revert(comparison, "not confirmed: no pair of launches gave a valid measurement")
    if lacks_capacity(state, [trial for pair in evidence.pairs(state, comparison) for trial in pair]):
        return _revert(comparison, "not confirmed: fresh launches did not show it to be better than the baseline")
    ratio = math.exp(fmean(log_ratios))
    return _revert(comparison, f"not confirmed: fresh launches measured {ratio:.2f}x the baseline")


def _revert(comparison: Comparison, reason: str) -> NodeClosed:
    return NodeClosed(node=comparison.node, outcome="reverted", reason=reason)
