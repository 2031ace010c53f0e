"""Work is claimed in the log, and taken over from a process that fails its liveness checks."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from nats.errors import Error as NatsError

from arbor_common.campaigns import follow_campaigns, publish, run_until
from arbor_eventstore.broker.streams import ALIVE_SUBJECT
from arbor_eventstore.log import Log
from arbor_schemas.events import Event, WorkClaimed
from arbor_schemas.protocol.rules.work import unfinished_work
from arbor_schemas.state import Claim, State

_CHECK_TIMEOUT = 3  # seconds
_CHECK_INTERVAL = 1.0
_MAX_MISSES = 4  # unanswered checks before a claim is taken over; a reconnect takes less

Job = Callable[[State], Coroutine[Any, Any, Event]]
Decider = Callable[[State, float], Awaitable[Sequence[Event]]]


async def claim(log: Log, campaign: str, work: str, devices: tuple[str, ...] = ()) -> bool:
    """Take the work if it is free, or its holder is gone. True if this process then holds it."""
    state = log.states[campaign]
    held = state.claims.get(work)
    if held and held.process == log.author.process:
        return True
    if held and not await _is_abandoned(log, state, work, held):
        return False
    event = WorkClaimed(work=work, replaces=held.position if held else None, devices=devices)
    return await log.append(campaign, event) is None


async def _is_abandoned(log: Log, state: State, work: str, held: Claim) -> bool:
    if work.startswith(("trial/", "gate/")) and held.process not in state.profilers:
        return True  # the Orchestrator has already waited for this profiler, and recorded that it left
    return not await is_alive(log, held.process)


async def answers(log: Log, process: str, timeout: float = _CHECK_TIMEOUT) -> bool:
    """One liveness check."""
    try:
        await log.client.request(f"{ALIVE_SUBJECT}.{process}", timeout=timeout)
    except (NatsError, TimeoutError):
        return False
    return True


async def is_alive(log: Log, process: str) -> bool:
    """A check that goes unanswered while we are disconnected ourselves does not count."""
    misses = 0
    while not await answers(log, process):
        misses = misses + 1 if log.connected else 0
        if misses == _MAX_MISSES:
            return False
        await asyncio.sleep(_CHECK_INTERVAL)
    return True


async def serve_as_voter(log: Log, decide: Decider) -> None:
    """As Orchestrator or Critic: take each campaign's seat, and publish what `decide` returns."""

    async def step(campaign: str) -> None:
        if await claim(log, campaign, log.author.identity.certificate.role):
            events = await decide(log.states[campaign], log.now())
            await publish(log, campaign, events)

    await follow_campaigns(log, step)


async def claim_and_run(log: Log, campaign: str, work: str, job: Job, devices: tuple[str, ...] = ()) -> None:
    """Claim one piece of work, do it and publish the result. The job is cancelled if the claim is lost."""

    def is_lost() -> bool:
        state = log.states.get(campaign)
        if state is None or not state.holds_claim(work, log.author.process):
            return True
        return work not in unfinished_work(state, log.author.identity.certificate.role)

    if not await claim(log, campaign, work, devices):
        return
    result = await run_until(job(log.states[campaign]), log.until(is_lost))
    if result:
        await publish(log, campaign, [result])
