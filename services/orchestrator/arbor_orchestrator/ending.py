"""The end: the final comparison of the baseline with the original, and the result."""

from arbor_orchestrator import comparisons, planning
from arbor_orchestrator.planning import Outlook
from arbor_orchestrator.turn import Decision, Turn
from arbor_schemas import evidence
from arbor_schemas.events import ComparisonOpened, Event, ResultProposed, StopReason
from arbor_schemas.state import ROOT, Comparison


def give_up(turn: Turn, reason: StopReason, message: str) -> ResultProposed:
    """Hand back the original, with no claim."""
    return ResultProposed(proposal=len(turn.state.proposals), node=ROOT, stop_reason=reason, message=message)


def begin_final(turn: Turn, outlook: Outlook, reason: StopReason) -> Event:
    state = turn.state
    if state.baseline == ROOT:
        return give_up(turn, reason, "No change was confirmed as a gain.")
    pairs = planning.spendable_final_pairs(turn, outlook)
    if pairs < 2:
        return give_up(turn, reason, "It ended before what was kept could be compared with the original.")
    number = len(state.comparisons)
    return ComparisonOpened(comparison=number, purpose="final", node=state.baseline, pairs=pairs, stop_reason=reason)


def carry_on(turn: Turn) -> Decision | None:
    state = turn.state
    final = next((c for c in state.comparisons if c.purpose == "final" and c.epoch == state.epoch), None)
    return [_compare(turn, final)] if final else None


def _compare(turn: Turn, comparison: Comparison) -> Event:
    """The number of pairs was fixed beforehand: only the budget, never the readings, cuts it short."""
    state = turn.state
    reason: StopReason = "stopped" if state.stop else comparison.stop_reason or "converged"
    if comparison.refused:
        return give_up(turn, reason, f"The Critic refused the result: {state.proposals[-1].reason}")
    if blamed := comparisons.culprit(state, comparison):
        fault = comparisons.close_for(blamed).reason
        return give_up(turn, reason, f"What was kept failed in the final comparison: {fault}")
    if len(evidence.pairs(state, comparison)) < comparison.pairs and not comparisons.spoiled(state, comparison):
        arm = comparisons.next_arm(turn, comparison)
        if turn.affords(1, turn.launch_seconds(arm.node)):
            return arm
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
