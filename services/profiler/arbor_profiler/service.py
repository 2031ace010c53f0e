"""The profiler as a service: it surveys its host and runs each campaign's trials, one at a time on a device."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

import structlog

from arbor_eventstore.log import Log
from arbor_eventstore.service import serve, work
from arbor_profiler import hardware, locks
from arbor_profiler.errors import Fault
from arbor_profiler.source import work as source
from arbor_profiler.source.workbench import Bench
from arbor_profiler.survey import survey
from arbor_profiler.trial import Job, measure
from arbor_schemas.events import Gate, HostSurveyed, PatchGated, TrialFinished
from arbor_schemas.evidence import calibrations
from arbor_schemas.measurements import Failure, Measurement
from arbor_schemas.rules.work import unfinished
from arbor_schemas.signing import MAX_EVENT_BYTES
from arbor_schemas.state import State

_ROOM = MAX_EVENT_BYTES - 2048  # less the envelope

logger = structlog.get_logger()


async def run(log: Log, folder: Path) -> None:
    """Serve until cancelled. Prepared files are kept in `folder`, since the commands handed back name them."""

    bench: Bench | None = None  # opened for the first campaign that takes patches
    opening = asyncio.Lock()

    async def step(campaign: str) -> None:
        nonlocal bench
        if log.states[campaign].patchable:
            async with opening:
                bench = bench or await stack.enter_async_context(source.bench(log, folder))
            bench.tidy()
        if (name := owed(log.states[campaign])) == "survey":
            await work(log, campaign, name, lambda state: _survey(state, folder))
        elif name:
            await (_gates if name.startswith("gate/") else _trial)(log, campaign, name, folder)

    async with AsyncExitStack() as stack:
        stack.callback(source.collect, log, folder)
        await serve(log, step)


def owed(state: State) -> str | None:
    """The first piece of work that the fold would let a profiler claim."""
    for name in unfinished(state, "profiler"):
        if not name.startswith("trial/"):
            return name
        if (
            not state.paused
            and state.launches < state.spec.budget.launches
            and not state.forbids(state.trials[_number(name)].settings)
        ):
            return name
    return None


async def _survey(state: State, folder: Path) -> HostSurveyed:
    try:
        return HostSurveyed(survey=await survey(state.spec, await source.original(folder, state)))
    except Exception as error:
        return HostSurveyed(error=_explain(error))


async def _trial(log: Log, campaign: str, name: str, folder: Path) -> None:
    """The devices come before the claim, so that waiting for them costs neither a launch nor the trial's time."""
    async with AsyncExitStack() as stack:
        try:
            held = await stack.enter_async_context(locks.hold(hardware.lock_names(log.states[campaign])))
        except Exception as error:
            problem = _failed(f"the devices could not be locked: {_explain(error)}")
            failed = TrialFinished(trial=_number(name), measurement=problem)
            await work(log, campaign, name, lambda _: asyncio.sleep(0, failed))
            return
        if owed(log.states[campaign]) == name:
            await work(log, campaign, name, lambda state: _measure(log, state, _number(name), folder, held))


async def _gates(log: Log, campaign: str, name: str, folder: Path) -> None:
    async def gate(state: State) -> PatchGated:
        try:
            async with locks.hold(hardware.lock_names(state)) as held:
                return await source.gate(log, folder, state, state.tasks[_number(name)], held)
        except Exception as error:
            return PatchGated(task=_number(name), gates=(Gate(name="compiles", passed=False, detail=_explain(error)),))

    await work(log, campaign, name, gate)


async def _measure(log: Log, state: State, number: int, folder: Path, held: tuple[int, ...]) -> TrialFinished:
    assert state.survey  # no trial is ordered without one
    trial = state.trials[number]
    context = next((t.measurement.context for t in calibrations(state) if t.measurement), None)
    job = Job(state.spec, state.survey, trial.order, trial.settings, state.reference, state.started.inputs, context)
    job = replace(job, campaign=state.id, patches=state.patches(trial.settings))
    try:
        measurement = await measure(job, log.artifacts, folder, held)
    except Exception as error:
        measurement = _failed(_explain(error))
    if len(measurement.model_dump_json().encode()) > _ROOM:
        measurement = _failed("the samples do not fit in an event: lower workload.requests or workload.sweep")
    return TrialFinished(trial=number, measurement=measurement)


def _failed(message: str) -> Measurement:
    return Measurement(failure=Failure(stage="prepare", kind="host", message=message))


def _explain(error: Exception) -> str:
    if not isinstance(error, Fault | OSError):
        logger.error("unexpected failure", exc_info=error)
    return (str(error) or type(error).__name__)[:8000]


def _number(name: str) -> int:
    return int(name.partition("/")[2])
