"""The end of a campaign: the final comparison of the baseline with the original, and the result."""

from arbor_orchestrator.proof import comparisons, parts, planning, standing
from arbor_orchestrator.proof.planning import GainEstimate
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.analysis import evidence, frontier
from arbor_schemas.analysis.limits import has_capacity
from arbor_schemas.events import Event, ResultProposed, StopReason
from arbor_schemas.settings import Settings
from arbor_schemas.state import ROOT, Comparison, State

_NOTHING_KEPT = "No change was confirmed as a gain."


def return_original(turn: Turn, reason: StopReason, message: str) -> ResultProposed:
    """A result that hands back the user's own command, and claims no gain."""
    return ResultProposed(proposal=len(turn.state.proposals), node=ROOT, stop_reason=reason, message=message)


def begin(turn: Turn, estimate: GainEstimate, reason: StopReason) -> Event:
    state = turn.state
    if repeated := standing.repeat_if_unmoved(state, reason):
        return repeated
    if state.baseline == ROOT:
        return return_original(turn, reason, _NOTHING_KEPT)
    pairs = planning.final_pairs(turn, estimate)
    if not pairs:
        message = "The campaign ended before the kept changes could be compared with the original."
        return return_original(turn, reason, message)
    return comparisons.open_comparison(state, "final", state.baseline, pairs, reason)


def advance(turn: Turn) -> Decision | None:
    """For a frontier, None also once every proof has ended: the search may have a further part to offer."""
    state = turn.state
    if final := _final_comparison(state):  # never cut short by a steering: its size was fixed beforehand
        if arm := comparisons.next_launch(turn, final):
            return [arm]
        if comparisons.pending_arms(state, final):
            return WAIT
    reason = stop_reason(state)
    if reason is None:
        return None
    if state.spec.goal.metric == "frontier":
        return parts.advance(turn, _proved_main(turn))
    return [propose_result(turn, reason)]


def stop_reason(state: State) -> StopReason | None:
    """Why the search ended. None while it goes on, as it does again after a rollback or a steering."""
    final = _final_comparison(state)
    if final and any(steering.first_comparison > final.id for steering in state.steerings):
        final = None
    reasons = [final.stop_reason or "converged"] if final else parts.stop_reasons(state)
    if not reasons:
        return None
    return "stopped" if state.stop else reasons[0]


def has_begun(state: State) -> bool:
    """Whether this baseline has had its final comparison."""
    return _final_comparison(state) is not None


def main_settings(turn: Turn) -> Settings:
    """Those that the final comparison has proved. Empty if it has proved none."""
    main = _proved_main(turn)
    return turn.state.nodes[main.node].settings if main else {}


def propose_result(turn: Turn, reason: StopReason) -> ResultProposed:
    state = turn.state
    result = _main_result(turn, reason)
    if state.spec.goal.metric != "frontier":
        return result
    proved = parts.proved(state)
    result = result.model_copy(update={"parts": proved})
    if main := frontier.main_comparison(state, result):
        ceded = frontier.ceded_loads(state, main, proved)
        if ceded != frontier.curve_loads(state):
            return result.model_copy(update={"ceded_loads": ceded})
        message = "The kept changes were left with no range of loads in which they show a gain."
        result = return_original(turn, reason, message).model_copy(update={"parts": proved})
    if proved:
        return result.model_copy(update={"message": "No single command was proved for the whole curve."})
    return result


def _final_comparison(state: State) -> Comparison | None:
    return next((c for c in state.comparisons if c.purpose == "final" and c.epoch == state.epoch), None)


def _proved_main(turn: Turn) -> Comparison | None:
    return frontier.main_comparison(turn.state, _main_result(turn, "converged"))


def _main_result(turn: Turn, reason: StopReason) -> ResultProposed:
    """The result without any parts."""
    state = turn.state
    comparison = _final_comparison(state)
    if comparison is None:
        return return_original(turn, reason, _NOTHING_KEPT)
    if comparison.refused:
        return return_original(turn, reason, f"The Critic refused the result: {_refusal(state, comparison)}")
    if blamed := comparisons.blamed_trial(state, comparison):
        return return_original(turn, reason, f"The kept changes failed in the final comparison: {blamed.problem_text}")
    gain = evidence.headline_gain(state, comparison)
    if gain is None:
        return return_original(turn, reason, "Too few launches of the final comparison gave a valid measurement.")
    if not has_capacity(state, comparison):
        closest = state.nodes[comparison.node].title
        message = f"Nothing met the limits in every launch, at any load. The closest was {closest}."
        return return_original(turn, reason, message)
    significant = gain.low > 1
    return ResultProposed(
        proposal=len(state.proposals),
        node=comparison.node if significant else ROOT,
        comparison=comparison.id,
        trials=state.evidence_trials(comparison),
        gain=gain,
        stop_reason=reason,
        message="" if significant else "The final comparison showed no significant gain over the original.",
    )


def _refusal(state: State, comparison: Comparison) -> str:
    """The Critic's reason. Later proposals, which cite only parts, may have been refused too."""
    return next(proposal.reason for proposal in state.proposals[::-1] if proposal.event.comparison == comparison.id)
