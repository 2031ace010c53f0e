"""The Orchestrator as a service."""

import asyncio
from contextlib import suppress

from pydantic import ValidationError

from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.log import Log
from arbor_eventstore.service import vote
from arbor_orchestrator.decide import awaits_knowledge, decide
from arbor_schemas.events import Event
from arbor_schemas.knowledge import Knowledge
from arbor_schemas.state import State


async def run(log: Log) -> None:
    async def owed(state: State, now: float) -> list[Event]:
        knowledge = None
        if awaits_knowledge(state):
            with suppress(ArtifactMissing, ValidationError):  # the search does without
                stored = await log.artifacts.get(state.started.inputs["knowledge"])
                knowledge = Knowledge.model_validate_json(stored).experiences
        # In a thread, so that the service still answers for its seat while it thinks.
        return await asyncio.to_thread(decide, state, now, knowledge)

    await vote(log, owed)
