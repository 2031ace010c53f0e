"""The Orchestrator as a service."""

import asyncio
from contextlib import suppress

from pydantic import ValidationError

from arbor_common.claude.recorder import Recorder
from arbor_common.service import alive, vote
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.log import Log
from arbor_orchestrator import ideas
from arbor_orchestrator.decide import awaits_knowledge, decide
from arbor_orchestrator.turn import Turn
from arbor_schemas.events import Event, ProfilerLeft, SpecialistLeft
from arbor_schemas.state import State
from arbor_schemas.views.knowledge import Experience, Knowledge

_ROLL_CALL = 5  # seconds between asking whether the profilers, and the specialists at work, are still there


async def run(log: Log) -> None:
    called: dict[str, float] = {}

    async def owed(state: State, now: float) -> list[Event]:
        if ideas.wanted(turn := Turn(state, now)):
            return [await ideas.consult(turn, Recorder(log, state.id))]
        if now - called.get(state.id, 0) > _ROLL_CALL:
            called[state.id] = now
            if gone := await _absent(log, state):
                return gone
        knowledge = await _knowledge(log, state) if awaits_knowledge(state) else None
        # In a thread, so that the service still answers for its seat while it thinks.
        return await asyncio.to_thread(decide, log.states[state.id], log.now(), knowledge)

    await vote(log, owed)


async def _absent(log: Log, state: State) -> list[Event]:
    busy = {task.opened.specialist for task in state.tasks if task.open}
    farewells: dict[str, Event] = {state.specialists[name].process: SpecialistLeft(name=name) for name in busy}
    farewells |= {process: ProfilerLeft(process=process) for process in state.profilers}
    present = await asyncio.gather(*(alive(log, process) for process in farewells))
    return [event for event, there in zip(farewells.values(), present, strict=True) if not there]


async def _knowledge(log: Log, state: State) -> tuple[Experience, ...]:
    with suppress(ArtifactMissing, ValidationError):  # the search does without
        return Knowledge.model_validate_json(await log.artifacts.get(state.started.inputs["knowledge"])).experiences
    return ()
