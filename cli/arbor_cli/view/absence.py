"""Who is missing from a fleet's campaign. The log cannot tell: liveness is asked and answered outside it."""

import asyncio

from arbor_cli.view import progress
from arbor_common.claims import answers
from arbor_eventstore.log import Log
from arbor_schemas.protocol.rules.work import unfinished_work
from arbor_schemas.state import State

_TIMEOUT = 2  # seconds; the broker says at once if nobody listens
_CONSEQUENCES = {"orchestrator": "nothing new is tried without it", "critic": "nothing can be kept without it"}


async def absentees(log: Log, state: State) -> str | None:
    """The missing members, worded to follow "waiting for"."""
    if not state.started.fleet or state.result or state.paused:
        return None
    if not log.connected:
        return "the broker, which does not answer"
    works = [*_CONSEQUENCES, *(work for work in unfinished_work(state, "profiler") if work in state.claims)]
    present = await asyncio.gather(*(_has_live_holder(log, state, work) for work in works))
    missing = [_describe(state, work) for work, here in zip(works, present, strict=True) if not here]
    return ", and for ".join(missing) or None


def overview(state: State, now: float | None, absent: str | None) -> list[str]:
    """The progress lines. Missing members replace the last one, which says what the log waits for."""
    lines = progress.overview(state, now)
    if absent and now and not state.result and not state.paused:
        lines[-1] = f"Waiting for {absent}"
    return lines


async def _has_live_holder(log: Log, state: State, work: str) -> bool:
    claim = state.claims.get(work)
    if claim is None:
        return False
    if log.author.identity.certificate.role == "reader":  # it may call nobody, and so knows only the log
        return True
    return await answers(log, claim.process, _TIMEOUT)


def _describe(state: State, work: str) -> str:
    if work not in _CONSEQUENCES:
        return f"a profiler to take over {work.replace('/', ' ')} from {state.claims[work].author}, which is away"
    absence = "is away" if work in state.claims else "has not joined"
    return f"the {work.title()}, which {absence} ({_CONSEQUENCES[work]})"
