"""Specialists' tasks. They run beside the search, and what comes of them joins the actions on offer."""

from arbor_orchestrator.proof import planning
from arbor_orchestrator.turn import Decision, Turn
from arbor_schemas.actions import Assignment
from arbor_schemas.events import TaskCancelled, TaskOpened
from arbor_schemas.state import State
from arbor_schemas.tasks import Member, Task

_TRIES = 3  # tasks for one specialist on one baseline, each knowing why the last one's patch was refused
_SHARE = 0.5  # of the time left, for one task
_SHORTEST = 20  # seconds
_LATE, _LATE_SHARE = 30, 0.05  # a quiet campaign may not be looked at again for this long


def manage(turn: Turn) -> Decision | None:
    state = turn.state
    ending = (
        state.stop or turn.aborted or any(c.purpose == "final" and c.epoch == state.epoch for c in state.comparisons)
    )
    for task in state.tasks:
        overdue = task.open and turn.spent > task.opened_at + task.opened.seconds
        overdue |= task.awaits_checks and _spare_seconds(turn) <= 0  # its gates hold the devices that the proof needs
        if overdue or (ending and task.unsettled):
            return [TaskCancelled(task=task.id, reason="its time ran out" if overdue else "the search ended")]
    if ending or not briefable(state) or (seconds := _SHARE * _spare_seconds(turn)) < _SHORTEST:
        return None
    for name, member in sorted(state.specialists.items()):
        if assignment := _next(state, member):
            return [TaskOpened(task=len(state.tasks), specialist=name, seconds=round(seconds), **dict(assignment))]
    return None


def briefable(state: State) -> bool:
    """The original has been profiled, or the search has gone on without."""
    done = (trial.order for trial in state.trials if not trial.pending)
    return any(order.purpose in ("profile", "screen") or order.profile_above is not None for order in done)


def awaited(turn: Turn) -> bool:
    """Whether a search with nothing left to try should wait for what a specialist may bring."""
    busy = any(task.unsettled for task in turn.state.tasks)
    return busy and not turn.state.stop and _spare_seconds(turn) > 0


def _spare_seconds(turn: Turn) -> float:
    """Beyond what it takes to screen one more change, confirm it and compare it with the original."""
    kept = turn.state.nodes[turn.state.baseline].settings
    needed = planning.least_proof(turn, kept).plus(planning.Cost(1, 2 * turn.screen_seconds(kept)))
    late = min(_LATE, _LATE_SHARE * turn.state.spec.budget.time)
    return turn.seconds_left - needed.seconds - late if turn.affords(*needed) else 0


def _next(state: State, member: Member) -> Assignment | None:
    announced = member.announced
    own = [task for task in state.tasks if task.opened.specialist == announced.name]
    if sum(task.unsettled for task in own) >= announced.capacity:
        return None
    composed = [
        a for o in state.offers if o.epoch == state.epoch for a in o.assignments if a.domain in announced.domains
    ]
    for assignment in composed or [Assignment(domain=announced.domains[0], goal=_default_goal(state))]:
        earlier = [t for t in own if t.epoch == state.epoch and t.opened.goal == assignment.goal]
        if not earlier or (len(earlier) < _TRIES and _worth_repeating(earlier[-1])):
            return assignment
    return None


def _worth_repeating(task: Task) -> bool:
    return bool(task.refusal) or task.cancelled == "its specialist left"


def _default_goal(state: State) -> str:
    profile = state.profile(state.baseline)
    if not profile or not profile.kernels:
        return f"Improve the server's {state.spec.goal.metric}, without changing its answers."
    top = profile.kernels[0]
    return f"Speed up {top.name} ({top.category}, {top.share:.0%} of the time), without changing its results."
