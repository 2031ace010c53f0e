"""The Critic as a service."""

import asyncio
from contextlib import suppress

from arbor_critic.decide import decide, unreviewed
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.log import Log
from arbor_eventstore.service import vote
from arbor_schemas.events import Event
from arbor_schemas.state import State


async def run(log: Log) -> None:
    async def owed(state: State, _: float) -> list[Event]:
        if (trial := unreviewed(state)) is None:
            return decide(state)
        output = b""
        if trial.measurement and trial.measurement.log:
            with suppress(ArtifactMissing):  # the decisive lines are in the event too
                output = await log.artifacts.get(trial.measurement.log)
        # In a thread, so that the service still answers for its seat while it reads a long log.
        return await asyncio.to_thread(decide, state, output.decode(errors="replace"))

    await vote(log, owed)
