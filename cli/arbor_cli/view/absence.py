"""Who is missing from a fleet's campaign. The log cannot tell: liveness is asked and answered outside it."""

import asyncio

from nats.errors import Error as NatsError

from arbor_cli.view import progress
from arbor_common.service import ALIVE
from arbor_eventstore.log import Log
from arbor_schemas.protocol.rules.work import unfinished
from arbor_schemas.state import State

_PATIENCE = 2  # seconds; the broker says at once if nobody listens
_STAKES = {"orchestrator": "nothing new is tried without it", "critic": "nothing can be kept without it"}


async def absentees(log: Log, state: State) -> str | None:
    """To follow "waiting for"."""
    if not state.started.fleet or state.result or state.paused:
        return None
    if not log.connected:
        return "the broker, which does not answer"
    works = [*_STAKES, *(work for work in unfinished(state, "profiler") if work in state.claims)]
    present = await asyncio.gather(*(_attended(log, state, work) for work in works))
    return (
        ", and for ".join(_absent(state, work) for work, here in zip(works, present, strict=True) if not here) or None
    )


def overview(state: State, now: float | None, absent: str | None) -> list[str]:
    """Whoever is absent takes the place of what the log alone would wait for."""
    lines = progress.overview(state, now)
    return [*lines[:-1], f"Waiting for {absent}"] if absent and now and not (state.result or state.paused) else lines


async def _attended(log: Log, state: State, work: str) -> bool:
    if not (claim := state.claims.get(work)):
        return False
    if log.author.identity.certificate.role == "reader":  # it may call nobody, and so knows only the log
        return True
    try:
        await log.client.request(f"{ALIVE}.{claim.process}", timeout=_PATIENCE)
    except (NatsError, TimeoutError):
        return False
    return True


def _absent(state: State, work: str) -> str:
    if work not in _STAKES:
        return f"a profiler to take over {work.replace('/', ' ')} from {state.claims[work].author}, which is away"
    return f"the {work.title()}, which {'is away' if work in state.claims else 'has not joined'} ({_STAKES[work]})"
