"""The loop that every service runs: follow each campaign, and take the steps that its state calls for."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, TypeVar

import structlog

from arbor_common.cancelling import wait_despite_cancellation
from arbor_eventstore.log import Log
from arbor_schemas.events import Event
from arbor_schemas.state import State

_MIN_IDLE_WAIT = 1.0  # seconds between steps in a quiet campaign, for deadlines and lost claims
_MAX_IDLE_WAIT = 30
_IDLE_CPU_SHARE = 1 / 300  # services share a host with what they measure
_ERROR_BACKOFF = 10  # seconds

T = TypeVar("T")
Step = Callable[[str], Awaitable[None]]
OnEnd = Callable[[State], Awaitable[None]]
logger = structlog.get_logger()


async def follow_campaigns(log: Log, step: Step, on_end: OnEnd | None = None) -> None:
    """Call `step` for each running campaign after each new event, and now and then without one. Until cancelled.

    A campaign that is reopened is followed again, once `on_end` has returned.
    """
    followed: set[str] = set()
    ended: set[str] = set()

    def newcomers() -> list[State]:
        unfollowed = (state for state in log.states.values() if state.id not in followed)
        return [state for state in unfollowed if state.result is None or state.id not in ended]

    async def follow(state: State) -> None:
        await _follow(log, state, step, on_end)
        while (latest := log.states.get(state.id)) and latest.result is None:  # reopened during `on_end`
            await _follow(log, latest, step, on_end)
        ended.add(state.id)
        followed.remove(state.id)

    async with asyncio.TaskGroup() as group:
        while True:
            await log.until(newcomers)
            for state in newcomers():
                followed.add(state.id)
                group.create_task(follow(state))


async def _follow(log: Log, state: State, step: Step, on_end: OnEnd | None) -> None:
    def has_ended() -> bool:
        nonlocal state
        state = log.states.get(state.id, state)  # the log forgets a campaign soon after its end
        return state.result is not None or state.id not in log.states

    structlog.contextvars.bind_contextvars(campaign=state.id)
    if not has_ended():
        await run_until(_take_steps(log, state.id, step), log.until(has_ended))
    if on_end:
        await on_end(state)


async def _take_steps(log: Log, campaign: str, step: Step) -> None:
    while True:
        state = log.states.get(campaign)
        if state is None or state.result:
            return
        cpu_before = time.process_time()
        try:
            await step(campaign)
        except Exception:
            if not state.started.fleet:
                raise
            logger.exception("step failed")  # the other campaigns go on
            await asyncio.sleep(_ERROR_BACKOFF)
        await _wait_for_change(log, state, cpu_seconds=time.process_time() - cpu_before)


async def _wait_for_change(log: Log, state: State, cpu_seconds: float) -> None:
    timeout = min(max(_MIN_IDLE_WAIT, cpu_seconds / _IDLE_CPU_SHARE), _MAX_IDLE_WAIT)
    await log.until(lambda: log.states.get(state.id) is not state, timeout)


async def run_until(job: Coroutine[Any, Any, T], interruption: Coroutine[Any, Any, object]) -> T | None:
    """The job's result, or None if the interruption came first. Either way the job has cleaned up."""
    job_task = asyncio.create_task(job)
    interruption_task = asyncio.create_task(interruption)
    try:
        await asyncio.wait([job_task, interruption_task], return_when=asyncio.FIRST_COMPLETED)
    finally:
        interruption_task.cancel()
        job_task.cancel()
        await wait_despite_cancellation(job_task)
    return None if job_task.cancelled() else job_task.result()


async def publish(log: Log, campaign: str, events: Sequence[Event]) -> bool:
    """Append in order, and stop at a void event: the rest were decided on a state that has since changed."""
    for event in events:
        fields = _log_fields(log.states[campaign], event)
        void_reason = await log.append(campaign, event)
        if void_reason:
            logger.warning("event was void", reason=void_reason, **fields)
            return False
        logger.info("published", **fields)
    return True


def _log_fields(state: State, event: Event) -> dict[str, object]:
    numbers = {name: getattr(event, name) for name in ("node", "trial", "task") if hasattr(event, name)}
    trial = numbers.get("trial")
    if trial is not None and trial < len(state.trials):
        numbers.setdefault("node", state.trials[trial].order.node)
    return {"type": type(event).__name__, **numbers}
