"""The end: the final comparison of the baseline with the original, and the result."""

from arbor_orchestrator import comparisons, planning
from arbor_orchestrator.planning import Outlook
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas import evidence
from arbor_schemas.events import ComparisonOpened, Event, ResultProposed, StopReason, TrialOrdered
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
    if final is None:
        return None
    if arm := _next_arm(turn, final):
        return [arm]
    return WAIT if comparisons.under_way(state, final) else [_conclude(turn, final)]


def _next_arm(turn: Turn, comparison: Comparison) -> TrialOrdered | None:
    """The number of pairs was fixed beforehand: only the budget, never the readings, cuts it short."""
    state, running = turn.state, comparisons.under_way(turn.state, comparison)
    if comparison.refused or comparisons.culprit(state, comparison) or comparisons.spoiled(state, comparison):
        return None
    if len(evidence.pairs(state, comparison)) + len(running) >= comparison.pairs:
        return None
    arm = comparisons.next_arm(turn, comparison)
    if comparisons.lone_arm(state, comparison):
        return arm if turn.affords(1, turn.launch_seconds(arm.node)) else None
    both = turn.launch_seconds(comparison.node) + turn.launch_seconds(comparison.against)
    return arm if turn.affords(2 + len(running), both) else None  # half a pair shows nothing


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
