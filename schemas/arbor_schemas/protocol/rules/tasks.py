"""Specialists' tasks, the checks on the patches that come of them, and the budget for model calls."""

from arbor_schemas import events as e
from arbor_schemas.protocol.rules.base import Sender, find, require, require_claim, require_next
from arbor_schemas.settings import PATCH
from arbor_schemas.state import State
from arbor_schemas.tasks import JoinedSpecialist, ModelCall, Task


def add_specialist(state: State, event: e.SpecialistAnnounced, sender: Sender) -> State:
    return state.replace(specialists=state.specialists.set(event.name, JoinedSpecialist(event, sender.process)))


def remove_specialist(state: State, event: e.SpecialistLeft) -> State:
    require(event.name in state.specialists, "no such specialist")
    for task in state.tasks:
        if task.open and task.opened.specialist == event.name:
            state = state.with_task(task.replace(cancelled="its specialist left", specialist_left=True))
    return state.replace(specialists=state.specialists.remove(event.name))


def open_task(state: State, event: e.TaskOpened) -> State:
    require_next(state.tasks, event.task, "task")
    require(event.specialist in state.specialists, "no such specialist")
    task = Task(event, state.nodes[state.baseline].settings, state.epoch, state.elapsed)
    return state.replace(tasks=state.tasks.append(task))


def cancel(state: State, event: e.TaskCancelled) -> State:
    task = find(state.tasks, event.task, "task")
    require(task.in_progress, "the task is over")
    return state.with_task(task.replace(cancelled=event.reason or "cancelled"))


def add_finding(state: State, event: e.TaskProgressed, sender: Sender) -> State:
    if sender.role == "profiler":
        task = _with_workload_launch(state, event, sender)
    else:
        task = _claimed_open_task(state, event.task, sender)
        if event.edits:
            require(not event.finding, "edits are saved apart from findings")
            return state.with_task(task.replace(saved_edits=event.edits))
    return state.with_task(task.replace(findings=(*task.findings, event.finding)))


def _with_workload_launch(state: State, event: e.TaskProgressed, sender: Sender) -> Task:
    require(event.launch, "a profiler reports only launches")
    require(state.has_devices(sender.process), "this profiler offers no devices")
    require(state.workload_launches < state.spec.budget.workload_launches, "no launches are left for the workbench")
    task = find(state.tasks, event.task, "task")
    require(task.open, "the task is over")
    return task.replace(workload_launches=task.workload_launches + 1)


def finish(state: State, event: e.TaskFinished, sender: Sender) -> State:
    require(not any(key.startswith(PATCH) for key in event.settings), "a patch comes as an artifact")
    require(event.patch is None or state.patchable, "this campaign takes no patches")
    require_claim(state, f"task/{event.task}", sender)
    task = state.tasks[event.task]
    saves_edits = not task.finished and event.unfinished is not None and event.patch is None  # even once cancelled
    require(task.open or saves_edits, "the task is over")
    return state.with_task(task.replace(finished=event))


def _claimed_open_task(state: State, number: int, sender: Sender) -> Task:
    require_claim(state, f"task/{number}", sender)
    require(state.tasks[number].open, "the task is over")
    return state.tasks[number]


def review_patch(state: State, event: e.PatchReviewed) -> State:
    task = find(state.tasks, event.task, "task")
    require(task.awaits_checks and task.review is None, "the patch awaits no review")
    return state.with_task(task.replace(review=event))


def record_gates(state: State, event: e.PatchGated, sender: Sender) -> State:
    require_claim(state, f"gate/{event.task}", sender)
    require(state.tasks[event.task].awaits_gates, "the patch awaits no gates")
    return state.with_task(state.tasks[event.task].replace(gated=event))


def reserve_tokens(state: State, event: e.TokensReserved, sender: Sender) -> State:
    """A call reserves its maximum beforehand, so that parallel callers cannot exceed the budget together."""
    require(state.tokens + event.tokens <= state.spec.budget.llm_tokens, "no tokens left")
    if (limit := state.spec.budget.llm_microdollars) is not None and event.microdollars:
        require(state.microdollars + event.microdollars <= limit, "no money left")
    require(event.call not in state.calls, "already reserved")
    call = ModelCall(sender.process, event.tokens, microdollars=event.microdollars)
    return state.replace(calls=state.calls.set(event.call, call))


def record_call(state: State, event: e.ModelCalled, sender: Sender) -> State:
    call = state.calls.get(event.call)
    require(call and call.process == sender.process and call.record is None, "not reserved by this process")
    used = ModelCall(sender.process, event.tokens, event, event.microdollars)
    return state.replace(calls=state.calls.set(event.call, used))
