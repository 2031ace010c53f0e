"""The Orchestrator's whole policy: the first step that has something to say, or to wait for, wins."""

from collections.abc import Callable, Sequence

from arbor_orchestrator import motions, tasks
from arbor_orchestrator.knowledge.distil import closing
from arbor_orchestrator.knowledge.recall import recall
from arbor_orchestrator.proof import calibration, comparisons, confirmation, final
from arbor_orchestrator.search import profiling, step
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.events import Event, ResultProposed, TrialCancelled
from arbor_schemas.state import State, Trial
from arbor_schemas.views.knowledge import Experience


def decide(state: State, now: float, knowledge: Sequence[Experience] | None = None) -> list[Event]:
    """`knowledge` is needed while the campaign `awaits_knowledge`."""
    if state.result or state.open_proposal or state.paused:
        return []
    if awaits_knowledge(state):
        return [recall(state, knowledge or ())]
    turn = Turn(state, now)
    decisions = (decider(turn) for decider in _DECIDERS)
    decision = next(decision for decision in decisions if decision is not None)
    if decision and isinstance(decision[0], ResultProposed):
        return closing(state, decision[0])
    return decision


def awaits_knowledge(state: State) -> bool:
    return "knowledge" in state.started.inputs and state.survey is not None and state.recalled is None


def _await_trials(turn: Turn) -> Decision | None:
    """Nothing is ordered while a review is due: it may change the choice, and the Critic may be away."""
    pending = turn.state.pending
    for trial in pending:
        if trial.measurement is None and (reason := _abandon(turn, trial)):
            return [TrialCancelled(trial=trial.id, reason=reason)]
    return WAIT if len(pending) >= turn.slots or any(trial.measurement for trial in pending) else None


def _abandon(turn: Turn, trial: Trial) -> str | None:
    state = turn.state
    if turn.aborted and (state.stop or turn.overtime):
        return "the campaign was stopped" if state.stop else "the time ran out"
    if state.stop and trial.order.purpose in ("screen", "calibrate", "profile", "check"):
        return "the campaign was stopped"
    if state.forbids(trial.settings):
        return "it lies in a forbidden region"
    if trial.order.comparison is not None and not comparisons.current(state, state.comparisons[trial.order.comparison]):
        return "its comparison is over"
    claim = state.claims.get(f"trial/{trial.id}")
    unattended = claim is None or claim.process not in state.profilers
    if unattended and turn.usable and not turn.usable.issuperset(state.bound_to(trial)):
        return "the devices of its pair have left"
    # With no launch left, nobody can take over from a profiler that has died.
    overdue = turn.spent > trial.ordered_at + trial.order.seconds
    if state.launches >= state.spec.budget.launches and (overdue or claim is None):
        return "the launches ran out"
    return None


_DECIDERS: tuple[Callable[[Turn], Decision | None], ...] = (
    tasks.manage,
    _await_trials,
    motions.answer,
    motions.run_check,
    calibration.calibrate,
    confirmation.carry_on,
    final.carry_on,
    profiling.profile_alone,
    step.advance,
)
