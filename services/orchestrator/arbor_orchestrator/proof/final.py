"""The end: the final comparison of the baseline with the original, and the result."""

from arbor_orchestrator.proof import comparisons, planning
from arbor_orchestrator.proof.planning import Outlook
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.analysis import evidence
from arbor_schemas.events import Event, ResultProposed, StopReason
from arbor_schemas.state import ROOT, Comparison


def give_up(turn: Turn, reason: StopReason, message: str) -> ResultProposed:
    """Hand back the original, with no claim."""
    return ResultProposed(proposal=len(turn.state.proposals), node=ROOT, stop_reason=reason, message=message)


def begin(turn: Turn, outlook: Outlook, reason: StopReason) -> Event:
    state = turn.state
    if state.baseline == ROOT:
        return give_up(turn, reason, "No change was confirmed as a gain.")
    pairs = planning.final_pairs(turn, outlook)
    if not pairs:
        return give_up(turn, reason, "It ended before what was kept could be compared with the original.")
    return comparisons.begin(state, "final", state.baseline, pairs, reason)


def carry_on(turn: Turn) -> Decision | None:
    state = turn.state
    final = next((c for c in state.comparisons if c.purpose == "final" and c.epoch == state.epoch), None)
    if final is None:
        return None
    if arm := comparisons.next_launch(turn, final):
        return [arm]
    return WAIT if comparisons.under_way(state, final) else [_conclude(turn, final)]


def _conclude(turn: Turn, comparison: Comparison) -> ResultProposed:
    state = turn.state
    reason: StopReason = "stopped" if state.stop else comparison.stop_reason or "converged"
    if comparison.refused:
        return give_up(turn, reason, f"The Critic refused the result: {state.proposals[-1].reason}")
    if blamed := comparisons.culprit(state, comparison):
        return give_up(turn, reason, f"What was kept failed in the final comparison: {blamed.fault}")
    gain = evidence.headline(state, comparison)
    if gain is None:
        return give_up(turn, reason, "The final comparison gave too few sound launches.")
    return ResultProposed(
        proposal=len(state.proposals),
        node=comparison.node if gain.low > 1 else ROOT,
        comparison=comparison.id,
        trials=state.standing(comparison),
        gain=gain,
        stop_reason=reason,
        message="" if gain.low > 1 else "The final comparison could not tell what was kept from the original.",
    )
