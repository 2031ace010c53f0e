"""The profiler's three kinds of work. Whatever goes wrong in one becomes its event."""

from pathlib import Path

import structlog

from arbor_eventstore.artifacts import Store
from arbor_profiler import dispatch, offers, trial
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware, locks
from arbor_profiler.source import work as source
from arbor_profiler.survey import survey as look_around
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.events import Gate, HostSurveyed, PatchGated, TrialFinished
from arbor_schemas.measurements import Failure, Measurement
from arbor_schemas.protocol.signing import MAX_EVENT_BYTES
from arbor_schemas.state import State

_ROOM = MAX_EVENT_BYTES - 2048  # less the envelope

logger = structlog.get_logger()


async def survey(store: Store, state: State, folder: Path) -> HostSurveyed:
    try:
        offers.check_command(state.spec.serve)
        place = await source.original(store, folder, state)
        async with locks.hold([]):  # asking an engine for its flags can take a core for many seconds
            found = await look_around(state.spec, place)
        offers.check_hardware(state.spec.serve, found)
    except Exception as error:
        return HostSurveyed(error=_explain(error))
    return HostSurveyed(survey=found)


async def gate(store: Store, state: State, name: str, folder: Path) -> PatchGated:
    task = state.tasks[dispatch.number(name)]
    try:
        async with locks.hold(hardware.lock_names(state)) as held:
            return await source.gate(store, folder, state, task, held)
    except Exception as error:
        return PatchGated(task=task.id, gates=(Gate(name="compiles", passed=False, detail=_explain(error)),))


async def measure(store: Store, state: State, name: str, folder: Path, held: tuple[int, ...]) -> TrialFinished:
    assert state.survey  # no trial is ordered without one
    ordered = state.trials[dispatch.number(name)]
    job = trial.Job(
        state.spec,
        state.survey,
        ordered.order,
        ordered.settings,
        state.reference,
        state.started.inputs,
        context=next((t.measurement.context for t in calibrations(state) if t.measurement), None),
        campaign=state.id,
        patches=state.patches(ordered.settings),
        devices=ordered.devices[: dispatch.width(state, ordered.settings)],
    )
    try:
        measurement = await trial.measure(job, store, folder, held)
    except Exception as error:
        measurement = _failed(_explain(error))
    return TrialFinished(trial=ordered.id, measurement=fitted(measurement))


def fitted(measurement: Measurement) -> Measurement:
    """To an event. A profile gives way to the samples: first its kernels, then the rest."""
    briefer = measurement.profile and measurement.profile.brief(0, 0)
    for profile in measurement.profile, briefer, None:
        smaller = measurement.model_copy(update={"profile": profile})
        if len(smaller.model_dump_json().encode()) <= _ROOM:
            return smaller
    return _failed("the samples do not fit in an event: lower workload.requests or workload.sweep")


def _failed(message: str) -> Measurement:
    return Measurement(failure=Failure(stage="prepare", kind="host", message=message))


def _explain(error: Exception) -> str:
    if not isinstance(error, Fault | OSError):
        logger.error("unexpected failure", exc_info=error)
    return (str(error) or type(error).__name__)[:8000]
