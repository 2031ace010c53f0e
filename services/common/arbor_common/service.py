"""The loop that every service runs: follow the log, and do what each campaign's state still owes."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import structlog
from nats.aio.msg import Msg
from nats.errors import Error as NatsError

from arbor_eventstore.log import Log
from arbor_schemas.events import Event, WorkClaimed
from arbor_schemas.protocol.rules.work import unfinished
from arbor_schemas.state import State

ALIVE = "arbor.alive"  # liveness is asked and answered outside the log
_TICK = 1.0  # seconds between looks at a quiet campaign, for deadlines and lost claims
_LONGEST_TICK = 30
_REST = 300  # times the work of a look that found nothing to do; services share a host with what they measure
_AFTER_ERROR = 10  # seconds
_MISSES = 4  # unanswered calls before a claim is taken over; a reconnect takes less

T = TypeVar("T")
Step = Callable[[str], Awaitable[None]]
logger = structlog.get_logger()


async def serve(log: Log, step: Step, ended: Callable[[State], Awaitable[None]] | None = None) -> None:
    """Call `step` for each running campaign whenever its log moves, and every tick. Runs until cancelled."""
    followed: set[str] = set()
    async with _answering(log), asyncio.TaskGroup() as group:
        while True:
            await log.until(lambda: log.states.keys() - followed)
            for campaign in log.states.keys() - followed:
                followed.add(campaign)
                group.create_task(_follow(log, log.states[campaign], step, ended))


@asynccontextmanager
async def _answering(log: Log) -> AsyncIterator[None]:
    """A process keeps its claims for as long as it answers for them."""

    async def answer(message: Msg) -> None:
        await message.respond(b"")

    subscription = await log.client.subscribe(f"{ALIVE}.{log.author.process}", cb=answer)
    try:
        yield
    finally:
        with suppress(NatsError):
            await subscription.unsubscribe()


async def _follow(log: Log, state: State, step: Step, ended: Callable[[State], Awaitable[None]] | None) -> None:
    def over() -> bool:
        nonlocal state
        state = log.states.get(state.id, state)
        return state.result is not None or state.id not in log.states

    structlog.contextvars.bind_contextvars(campaign=state.id)
    if not over():
        await run_until(_steps(log, state.id, step), log.until(over))
    if ended:
        await ended(state)


async def _steps(log: Log, campaign: str, step: Step) -> None:
    while (state := log.states.get(campaign)) and not state.result:
        start = time.process_time()
        try:
            await step(campaign)
        except Exception:
            if not state.started.fleet:
                raise
            logger.exception("step failed")  # the other campaigns go on
            await asyncio.sleep(_AFTER_ERROR)
        await _moved(log, state, min(max(_TICK, _REST * (time.process_time() - start)), _LONGEST_TICK))


async def _moved(log: Log, state: State, timeout: float) -> None:
    await log.until(lambda: log.states.get(state.id) is not state, timeout)


async def run_until(job: Coroutine[Any, Any, T], interruption: Coroutine[Any, Any, object]) -> T | None:
    """The job's result, or None if the interruption came first. Either way the job has cleaned up."""
    task, other = asyncio.create_task(job), asyncio.create_task(interruption)
    try:
        await asyncio.wait([task, other], return_when=asyncio.FIRST_COMPLETED)
    finally:
        other.cancel()
        task.cancel()
        await asyncio.wait([task])
    return None if task.cancelled() else task.result()


async def publish(log: Log, campaign: str, events: Sequence[Event]) -> bool:
    """Append in order, and stop at a void one: the rest was decided on a state that has since moved."""
    for event in events:
        about = {"type": type(event).__name__, **_subjects(log.states[campaign], event)}
        if reason := await log.append(campaign, event):
            logger.warning("event was void", reason=reason, **about)
            return False
        logger.info("said", **about)
    return True


def _subjects(state: State, event: Event) -> dict[str, int]:
    named = {name: getattr(event, name) for name in ("node", "trial", "task") if hasattr(event, name)}
    known = named.get("trial", len(state.trials)) < len(state.trials)
    return {"node": state.trials[named["trial"]].order.node, **named} if known else named


async def claim(log: Log, campaign: str, work: str, devices: tuple[str, ...] = ()) -> bool:
    """Take the work if it is free, or its holder is gone. True if this process then holds it."""
    held = (state := log.states[campaign]).claims.get(work)
    if held and held.process == log.author.process:
        return True
    if held and not _found_gone(state, work, held.process) and await alive(log, held.process):
        return False
    event = WorkClaimed(work=work, replaces=held.position if held else None, devices=devices)
    return await log.append(campaign, event) is None


def _found_gone(state: State, work: str, process: str) -> bool:
    """The Orchestrator's roll call has waited for this profiler already."""
    return work.startswith(("trial/", "gate/")) and process not in state.profilers


async def alive(log: Log, process: str) -> bool:
    """A call that goes unanswered while we are cut off ourselves says nothing of the other."""
    misses = 0
    while True:
        with suppress(NatsError, TimeoutError):
            await log.client.request(f"{ALIVE}.{process}", timeout=3)
            return True
        if (misses := misses + 1 if log.connected else 0) == _MISSES:
            return False
        await asyncio.sleep(_TICK)


async def vote(log: Log, decide: Callable[[State, float], Awaitable[Sequence[Event]]]) -> None:
    """Serve as Orchestrator or Critic: take each campaign's seat, and say what `decide` finds owing."""

    async def step(campaign: str) -> None:
        if await claim(log, campaign, log.author.identity.certificate.role):
            await publish(log, campaign, await decide(log.states[campaign], log.now()))

    await serve(log, step)


async def work(
    log: Log,
    campaign: str,
    name: str,
    job: Callable[[State], Coroutine[Any, Any, Event]],
    devices: tuple[str, ...] = (),
) -> None:
    """Claim one piece of work, do it and report. The job is cancelled if the work stops being ours."""

    def lost() -> bool:
        state, role = log.states.get(campaign), log.author.identity.certificate.role
        return not (state and state.holds(name, log.author.process) and name in unfinished(state, role))

    if await claim(log, campaign, name, devices) and (
        event := await run_until(job(log.states[campaign]), log.until(lost))
    ):
        await publish(log, campaign, [event])
