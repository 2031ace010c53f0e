"""Specialists' tasks, the checks on the patches that come of them, and the budget for model calls."""

from arbor_schemas import events as e
from arbor_schemas.protocol.rules.base import Speaker, find, require, require_claim, require_next
from arbor_schemas.settings import PATCH
from arbor_schemas.state import State
from arbor_schemas.tasks import Call, Member, Task


def announce(state: State, event: e.SpecialistAnnounced, speaker: Speaker) -> State:
    return state.replace(specialists=state.specialists.set(event.name, Member(event, speaker.process)))


def leave(state: State, event: e.SpecialistLeft) -> State:
    require(event.name in state.specialists, "no such specialist")
    for task in state.tasks:
        if task.open and task.opened.specialist == event.name:
            state = state.with_task(task.replace(cancelled="its specialist left"))
    return state.replace(specialists=state.specialists.remove(event.name))


def open_task(state: State, event: e.TaskOpened) -> State:
    require_next(state.tasks, event.task, "task")
    require(event.specialist in state.specialists, "no such specialist")
    task = Task(event, state.nodes[state.baseline].settings, state.epoch, state.elapsed)
    return state.replace(tasks=state.tasks.append(task))


def cancel(state: State, event: e.TaskCancelled) -> State:
    task = find(state.tasks, event.task, "task")
    require(task.unsettled, "the task is over")
    return state.with_task(task.replace(cancelled=event.reason or "cancelled"))


def progress(state: State, event: e.TaskProgressed, speaker: Speaker) -> State:
    task = _held(state, event.task, speaker)
    return state.with_task(task.replace(findings=(*task.findings, event.finding)))


def finish(state: State, event: e.TaskFinished, speaker: Speaker) -> State:
    require(not any(key.startswith(PATCH) for key in event.settings), "a patch comes as an artifact")
    require(event.patch is None or state.patchable, "this campaign takes no patches")
    return state.with_task(_held(state, event.task, speaker).replace(finished=event))


def _held(state: State, number: int, speaker: Speaker) -> Task:
    require_claim(state, f"task/{number}", speaker)
    require(state.tasks[number].open, "the task is over")
    return state.tasks[number]


def review(state: State, event: e.PatchReviewed) -> State:
    task = find(state.tasks, event.task, "task")
    require(task.awaits_checks and task.review is None, "the patch awaits no review")
    return state.with_task(task.replace(review=event))


def gate(state: State, event: e.PatchGated, speaker: Speaker) -> State:
    require_claim(state, f"gate/{event.task}", speaker)
    require(state.tasks[event.task].awaits_gates, "the patch awaits no gates")
    return state.with_task(state.tasks[event.task].replace(gated=event))


def reserve(state: State, event: e.TokensReserved, speaker: Speaker) -> State:
    """Before the call, and for the most that it can take: that is what makes the budget hard for parallel callers."""
    require(state.tokens + event.tokens <= state.spec.budget.llm_tokens, "no tokens left")
    require(event.call not in state.calls, "already reserved")
    return state.replace(calls=state.calls.set(event.call, Call(speaker.process, event.tokens)))


def settle(state: State, event: e.ModelCalled, speaker: Speaker) -> State:
    call = state.calls.get(event.call)
    require(call and call.process == speaker.process and call.made is None, "not reserved by this process")
    return state.replace(calls=state.calls.set(event.call, Call(speaker.process, event.tokens, event)))
