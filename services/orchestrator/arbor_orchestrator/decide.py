"""The Orchestrator's whole policy, as deciders in order of priority.

A decider returns the events to append, `WAIT` to do nothing for now, or None to pass to the next decider.
"""

from collections.abc import Callable, Sequence

from arbor_orchestrator import measuring, motions, pending_trials, tasks
from arbor_orchestrator.knowledge.distil import closing_events
from arbor_orchestrator.knowledge.recall import recall
from arbor_orchestrator.proof import calibration, confirmation, final, standing
from arbor_orchestrator.search import profiling, step
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.analysis.rejudging import due_verdicts
from arbor_schemas.events import Event, KeepProposed, ResultProposed
from arbor_schemas.state import State
from arbor_schemas.views.knowledge import Experience

Deciders = tuple[Callable[[Turn], Decision | None], ...]

_DECIDERS: Deciders = (
    tasks.manage_tasks,
    pending_trials.cancel_or_wait,
    motions.answer_motion,
    motions.order_check,
    calibration.calibrate,
    confirmation.advance,
    final.advance,
    profiling.order_profile_launch,
    step.advance,
)
_MEASURING_DECIDERS: dict[str, Deciders] = {
    "bench": (pending_trials.cancel_or_wait, measuring.bench),
    "compare": (pending_trials.cancel_or_wait, measuring.compare),
}


def decide(state: State, now: float, knowledge: Sequence[Experience] | None = None) -> list[Event]:
    """`knowledge` is needed only while `awaits_knowledge(state)`."""
    if state.result or state.open_proposal or state.paused:
        return []
    if deciders := _MEASURING_DECIDERS.get(state.started.mode):
        return _first_decision(Turn(state, now), deciders)
    if due_verdicts(state):
        return []
    if awaits_knowledge(state):
        return [recall(state, knowledge or ())]
    decision = _first_decision(Turn(state, now), _DECIDERS)
    if decision and isinstance(decision[0], ResultProposed):
        decision = closing_events(state, standing.better_result(state, decision[0]))
    return [_citing_steerings(state, event) for event in decision]


def _citing_steerings(state: State, event: Event) -> Event:
    is_proposal = isinstance(event, KeepProposed | ResultProposed)
    return event.model_copy(update={"steerings": len(state.steerings)}) if is_proposal else event


def awaits_knowledge(state: State) -> bool:
    return "knowledge" in state.started.inputs and state.survey is not None and state.recalled is None


def _first_decision(turn: Turn, deciders: Deciders) -> Decision:
    for decider in deciders:
        decision = decider(turn)
        if decision is not None:
            return decision
    return WAIT
