"""The profiler's three kinds of work: a survey, a patch's gates and a trial. Each returns an event, even on failure."""

from pathlib import Path

import structlog

from arbor_eventstore.artifacts import Store
from arbor_profiler import dispatch, offers, trial
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware, locks
from arbor_profiler.source import work as source
from arbor_profiler.survey import survey as survey_host
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.events import Gate, HostSurveyed, PatchGated, TrialFinished
from arbor_schemas.measurements import Failure, Measurement
from arbor_schemas.protocol.signing import MAX_EVENT_BYTES
from arbor_schemas.state import State

_MAX_MEASUREMENT_BYTES = MAX_EVENT_BYTES - 2048  # less the envelope

logger = structlog.get_logger()


async def survey(store: Store, state: State, folder: Path) -> HostSurveyed:
    try:
        offers.check_command(state.spec.serve)
        copy = await source.build_original(store, folder, state)
        async with locks.hold([]):  # asking an engine for its flags can take a core for many seconds
            host_survey = await survey_host(state.spec, copy)
        offers.check_hardware(state.spec.serve, host_survey)
    except Exception as error:
        return HostSurveyed(error=_describe_error(error))
    return HostSurveyed(survey=host_survey)


async def run_gates(store: Store, state: State, name: str, folder: Path) -> PatchGated:
    task = state.tasks[dispatch.work_id(name)]
    try:
        async with locks.hold(hardware.lock_names(state)) as held:
            return await source.run_gates(store, folder, state, task, held)
    except Exception as error:
        return PatchGated(task=task.id, gates=(Gate(name="compiles", passed=False, detail=_describe_error(error)),))


async def measure(store: Store, state: State, name: str, folder: Path, held: tuple[int, ...]) -> TrialFinished:
    assert state.survey  # no trial is ordered without one
    ordered = state.trials[dispatch.work_id(name)]
    calibrated = [earlier.measurement for earlier in calibrations(state) if earlier.measurement]
    job = trial.Job(
        state.spec,
        state.survey,
        ordered.order,
        ordered.settings,
        state.reference,
        state.started.inputs,
        context=calibrated[0].context if calibrated else None,
        campaign=state.id,
        patches=state.patches(ordered.settings),
        devices=ordered.devices[: dispatch.devices_needed(state, ordered.settings)],
    )
    try:
        measurement = await trial.measure(job, store, folder, held)
    except Exception as error:
        measurement = _host_failure(_describe_error(error))
    return TrialFinished(trial=ordered.id, measurement=fit_in_event(measurement))


def fit_in_event(measurement: Measurement) -> Measurement:
    """If the measurement is too large for an event, drops the profile's kernels, and then the whole profile."""
    without_kernels = measurement.profile.truncated(0, 0) if measurement.profile else None
    for profile in measurement.profile, without_kernels, None:
        smaller = measurement.model_copy(update={"profile": profile})
        if len(smaller.model_dump_json().encode()) <= _MAX_MEASUREMENT_BYTES:
            return smaller
    return _host_failure("the samples do not fit in an event: lower workload.requests or workload.sweep")


def _host_failure(message: str) -> Measurement:
    return Measurement(failure=Failure(stage="prepare", kind="host", message=message))


def _describe_error(error: Exception) -> str:
    if not isinstance(error, Fault | OSError):
        logger.error("unexpected failure", exc_info=error)
    return (str(error) or type(error).__name__)[:8000]
