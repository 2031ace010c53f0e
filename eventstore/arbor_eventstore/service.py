"""The loop that every service runs: follow the log, and do what each campaign's state still owes."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import structlog
from nats.aio.msg import Msg
from nats.errors import Error as NatsError

from arbor_eventstore.log import Log
from arbor_schemas.events import Event, WorkClaimed
from arbor_schemas.rules.work import unfinished
from arbor_schemas.state import State

ALIVE = "arbor.alive"  # liveness is asked and answered outside the log
_TICK = 1.0  # seconds between looks at a quiet campaign, for deadlines and lost claims
_MISSES = 3  # unanswered calls before a claim is taken over; a reconnect takes less

Step = Callable[[str], Awaitable[None]]
logger = structlog.get_logger()


async def serve(log: Log, step: Step) -> None:
    """Call `step` for each running campaign whenever its log moves, and every tick. Runs until cancelled."""
    followed: set[str] = set()
    async with _answering(log), asyncio.TaskGroup() as group:
        while True:
            await log.until(lambda: log.states.keys() - followed)
            for campaign in log.states.keys() - followed:
                followed.add(campaign)
                group.create_task(_follow(log, campaign, step))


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


async def _follow(log: Log, campaign: str, step: Step) -> None:
    structlog.contextvars.bind_contextvars(campaign=campaign)
    while (state := log.states[campaign]).result is None:
        await step(campaign)
        await _moved(log, state)


async def _moved(log: Log, state: State) -> None:
    await log.until(lambda: log.ledgers[state.id].state is not state, _TICK)


async def say(log: Log, campaign: str, events: Sequence[Event]) -> bool:
    """Append in order, and stop at a void one: the rest was decided on a state that has since moved."""
    for event in events:
        if reason := await log.append(campaign, event):
            logger.warning("event was void", type=type(event).__name__, reason=reason)
            return False
    return True


async def claim(log: Log, campaign: str, work: str) -> bool:
    """Take the work if it is free, or its holder is gone. True if this process then holds it."""
    held = log.states[campaign].claims.get(work)
    if held and held.process == log.author.process:
        return True
    if held and await alive(log, held.process):
        return False
    return await log.append(campaign, WorkClaimed(work=work, replaces=held.position if held else None)) is None


async def alive(log: Log, process: str) -> bool:
    for miss in range(_MISSES):
        await asyncio.sleep(miss and _TICK)
        try:
            await log.client.request(f"{ALIVE}.{process}", timeout=5)
        except (NatsError, TimeoutError):
            continue
        return True
    return False


async def vote(log: Log, decide: Callable[[State, float], Awaitable[Sequence[Event]]]) -> None:
    """Serve as Orchestrator or Critic: take each campaign's seat, and say what `decide` finds owing."""

    async def step(campaign: str) -> None:
        if await claim(log, campaign, log.author.identity.certificate.role):
            await say(log, campaign, await decide(log.states[campaign], time.time()))

    await serve(log, step)


async def work(log: Log, campaign: str, name: str, job: Callable[[State], Coroutine[Any, Any, Event]]) -> None:
    """Claim one piece of work, do it and report. The job is cancelled if the work stops being ours."""

    def ours() -> bool:
        state = log.states[campaign]
        role = log.author.identity.certificate.role
        return state.holds(name, log.author.process) and name in unfinished(state, role)

    if not await claim(log, campaign, name):
        return
    task = asyncio.create_task(job(log.states[campaign]))
    lost = asyncio.create_task(log.until(lambda: not ours()))
    try:
        await asyncio.wait([task, lost], return_when=asyncio.FIRST_COMPLETED)
    finally:
        lost.cancel()
        task.cancel()
        await asyncio.wait([task])  # it has a server to stop
    if not task.cancelled():
        await say(log, campaign, [task.result()])
