"""A finished campaign goes on from its answer. That answer stands until it is bettered, or ruled out."""

from pyrsistent import pmap

from arbor_schemas.events import ResultProposed
from arbor_schemas.protocol.rules.base import require
from arbor_schemas.protocol.rules.work import SEATS
from arbor_schemas.state import ROOT, Node, Reopening, State

_PROOF = {"node", "comparison", "trials", "gain", "parts", "ceded_loads"}  # the fields that a repeated result shares


def reopen(state: State, position: int, time: float) -> State:
    """The time for which it lay finished is not charged. Whoever served it has left, and joins anew."""
    result = state.result
    assert result is not None
    require(result.stop_reason != "failed", "a failed campaign cannot go on")
    reopening = Reopening(position, result, tuple(_nodes_of(state, result)), len(state.trials))
    state = _set_parts_aside(_undo_unproved_keeps(state, result), result)
    claims = state.claims
    for seat in SEATS:
        claims = claims.discard(seat)
    return state.replace(
        reopenings=(*state.reopenings, reopening),
        result=None,
        stop=None,
        paused=None,
        clock=max(time, state.clock),
        epoch=state.epoch + 1,
        claims=claims,
        profilers=pmap(),
    )


def _undo_unproved_keeps(state: State, result: ResultProposed) -> State:
    """A keep gets one final comparison. For another it must be confirmed again, which spends from the campaign's alpha.

    Otherwise a keep that gains nothing could be compared with the original until it was lucky.
    """
    finals = (other for other in state.comparisons if other.purpose == "final" and other.node == state.baseline)
    if not any(state.evidence_trials(final) for final in finals):
        return state
    unproved = state.path(state.baseline, above=result.node)
    for node in unproved:
        state = state.with_node(node.replace(outcome="open", reason=""))
    return state.replace(keeps=tuple(keep for keep in state.keeps if state.nodes[keep].outcome == "kept"))


def _set_parts_aside(state: State, result: ResultProposed) -> State:
    """They are kept again if their result is repeated."""
    for part in result.parts:
        node = state.nodes[state.comparisons[part.comparison].node]
        state = state.with_node(node.replace(outcome="reverted", reason="it was a part of an earlier result"))
    return state


def standing_result(state: State) -> ResultProposed | None:
    """The latest result with a gain from before a reopening, of those that may still be handed back."""
    return next((earlier.result for earlier in reversed(state.reopenings) if _stands(state, earlier)), None)


def is_repeat(state: State, result: ResultProposed) -> bool:
    """Whether it hands back the standing result on that one's evidence, which both voters have approved before."""
    standing = standing_result(state)
    return standing is not None and standing.model_dump(include=_PROOF) == result.model_dump(include=_PROOF)


def _stands(state: State, earlier: Reopening) -> bool:
    if not earlier.nodes or earlier.result.node not in (ROOT, *state.keeps):
        return False
    numbers = (earlier.result.comparison, *(part.comparison for part in earlier.result.parts))
    if any(state.comparisons[number].refused for number in numbers if number is not None):
        return False
    return all(_is_allowed(state, node) for node in earlier.nodes)


def _is_allowed(state: State, node: Node) -> bool:
    is_unchanged = state.nodes[node.id].settings == node.settings  # a rollback rebuilds the keeps after it
    rejudged = (trial for trial in state.trials if trial.rejudged and trial.settings == node.settings)
    misses_new_limit = any(trial.verdict == "harmful" for trial in rejudged)
    return is_unchanged and not misses_new_limit and not state.is_ruled_out(node.settings)


def _nodes_of(state: State, result: ResultProposed) -> list[Node]:
    numbers = (result.node, *(state.comparisons[part.comparison].node for part in result.parts))
    return [state.nodes[number] for number in numbers if number != ROOT]
