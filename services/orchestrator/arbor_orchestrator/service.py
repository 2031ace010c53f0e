"""The Orchestrator as a service."""

import asyncio

from pydantic import ValidationError

from arbor_common.app import ServiceApp, Settings
from arbor_common.claims import is_alive, serve_as_voter
from arbor_common.claude.recorder import Recorder
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.log import Log
from arbor_orchestrator import ideas
from arbor_orchestrator.decide import awaits_knowledge, decide
from arbor_orchestrator.turn import Turn
from arbor_schemas.events import Event, ProfilerLeft, SpecialistLeft
from arbor_schemas.state import State
from arbor_schemas.views.knowledge import Experience, Knowledge

_LIVENESS_INTERVAL = 5  # seconds between checks that the profilers, and the specialists at work, are still there


def create_app(settings: Settings) -> ServiceApp:
    return ServiceApp(settings, _run)


async def _run(log: Log) -> None:
    checked_at: dict[str, float] = {}  # by campaign

    async def next_events(state: State, now: float) -> list[Event]:
        turn = Turn(state, now)
        if ideas.should_ask_model(turn):
            return [await ideas.ask_for_ideas(turn, Recorder(log, state.id))]
        if now - checked_at.get(state.id, 0) > _LIVENESS_INTERVAL:
            checked_at[state.id] = now
            if departures := await _departures(log, state):
                return departures
        knowledge = await _read_knowledge(log, state) if awaits_knowledge(state) else None
        # In a thread, so that the service still answers liveness checks while it fits the search's model.
        return await asyncio.to_thread(decide, log.states[state.id], log.now(), knowledge)

    await serve_as_voter(log, next_events)


async def _departures(log: Log, state: State) -> list[Event]:
    busy = {task.opened.specialist for task in state.tasks if task.open}
    by_process: dict[str, Event] = {state.specialists[name].process: SpecialistLeft(name=name) for name in busy}
    by_process |= {process: ProfilerLeft(process=process) for process in state.profilers}
    liveness = await asyncio.gather(*(is_alive(log, process) for process in by_process))
    return [event for event, alive in zip(by_process.values(), liveness, strict=True) if not alive]


async def _read_knowledge(log: Log, state: State) -> tuple[Experience, ...]:
    try:
        data = await log.artifacts.get(state.started.inputs["knowledge"])
        return Knowledge.model_validate_json(data).experiences
    except (ArtifactMissing, ValidationError):  # the search does without
        return ()
