"""The Critic as a service."""

import asyncio
from contextlib import suppress

from arbor_common.claude.recorder import Recorder
from arbor_common.service import vote
from arbor_critic import opinions
from arbor_critic.decide import decide, unreviewed
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.log import Log
from arbor_schemas.events import Event
from arbor_schemas.state import State


async def run(log: Log) -> None:
    async def owed(state: State, _: float) -> list[Event]:
        recorder = Recorder(log, state.id)
        if trial := unreviewed(state):
            output = await _text(log, trial.measurement.log if trial.measurement else None)
            # In a thread, so that the service still answers for its seat while it reads a long log.
            return await opinions.explain(state, await asyncio.to_thread(decide, state, output), output, recorder)
        if task := next((task for task in state.tasks if task.awaits_checks and not task.review), None):
            return [await opinions.review_patch(state, task, await _text(log, task.patch), recorder)]
        return decide(state)

    await vote(log, owed)


async def _text(log: Log, digest: str | None) -> str:
    with suppress(ArtifactMissing):  # a log's decisive lines are in the event too, and an empty patch is refused
        return (await log.artifacts.get(digest)).decode(errors="replace") if digest else ""
    return ""
