"""The profiler's work: a survey, a patch's gates, a trial, and a specialist's rehearsal.

The first three return an event, even on failure.
"""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import structlog

from arbor_eventstore.artifacts import Store
from arbor_profiler import dispatch, offers, remote, trial
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware, locks
from arbor_profiler.source import work as source
from arbor_profiler.survey import survey as survey_host
from arbor_schemas.analysis import large_runs
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.events import Gate, HostSurveyed, PatchGated, TrialFinished, TrialOrdered
from arbor_schemas.measurements import Failure, Measurement
from arbor_schemas.protocol.signing import MAX_EVENT_BYTES
from arbor_schemas.settings import Settings
from arbor_schemas.spec import Goal, Serve, Spec
from arbor_schemas.state import State
from arbor_schemas.survey import Survey
from arbor_schemas.tasks import Task

_MAX_MEASUREMENT_BYTES = MAX_EVENT_BYTES - 2048  # less the envelope
_SAMPLES_KEPT = 1000  # in the event, of all the runs of a measurement that does not fit

# The fields of an order that say how much load to send, and how long that may take.
_SIZING = {"seconds", "startup_allowance", "requests", "send_seconds", "start_load", "point_seconds"}

logger = structlog.get_logger()


async def survey(store: Store, state: State, folder: Path) -> HostSurveyed:
    try:
        if state.started.url:
            return HostSurveyed(survey=await remote.survey(state.started.url, state.spec))
        offers.check_command(state.spec.serve)
        copy = await source.build_original(store, folder, state)
        async with locks.hold([]):  # asking an engine for its flags can take a core for many seconds
            host_survey = await survey_host(state.spec, copy)
        offers.check_hardware(state.spec.serve, host_survey)
        if state.started.rival:
            host_survey = await _with_rival(host_survey, state.spec, state.started.rival)
    except Exception as error:
        return HostSurveyed(error=_describe_error(error))
    return HostSurveyed(survey=host_survey)


async def _with_rival(original: Survey, spec: Spec, rival: Serve) -> Survey:
    try:
        offers.check_command(rival)
        async with locks.hold([]):
            found = await survey_host(spec.model_copy(update={"serve": rival}))
        offers.check_same_devices(spec.serve, original, rival, found)
        offers.check_hardware(rival, found)
    except Fault as fault:
        raise Fault(fault.kind, f"command B: {fault}") from fault
    return original.without_help().model_copy(update={"rival": found.without_help()})


async def run_gates(store: Store, state: State, name: str, folder: Path) -> PatchGated:
    task = state.tasks[dispatch.work_id(name)]
    try:
        async with locks.hold(hardware.lock_names(state)) as held:
            return await source.run_gates(store, folder, state, task, held)
    except Exception as error:
        return PatchGated(task=task.id, gates=(Gate(name="compiles", passed=False, detail=_describe_error(error)),))


async def measure(store: Store, state: State, name: str, folder: Path, held: tuple[int, ...]) -> TrialFinished:
    ordered = state.trials[dispatch.work_id(name)]
    devices = ordered.devices[: dispatch.devices_needed(state, ordered.settings)]
    job = _job(state, ordered.order, ordered.settings, state.patches(ordered.settings), devices)
    try:
        measurement = await trial.measure(job, store, folder, held)
        measurement = await store_large_runs(measurement, state.spec.goal, store)
    except Exception as error:
        measurement = _host_failure(_describe_error(error))
    return TrialFinished(trial=ordered.id, measurement=fit_in_event(measurement))


async def rehearse(
    store: Store,
    folder: Path,
    state: State,
    task: Task,
    patches: Sequence[bytes],
    seed: int,
    gpus: Sequence[str],
    held: tuple[int, ...],
) -> Measurement:
    """A launch for a specialist's own use: a timed run as in calibration, and a profile. It is not evidence."""
    calibrated = [each for each in calibrations(state) if each.measurement]
    needed = dispatch.devices_needed(state, task.settings)
    if not calibrated:
        raise Fault("error", "the original has not been measured yet; try again later")
    if 0 < len(gpus) < needed:
        raise Fault("host", f"a launch needs {needed} GPUs, and {len(gpus)} are idle; try again later")
    sizing = calibrated[0].order.model_dump(include=_SIZING)
    order = TrialOrdered(trial=0, node=0, purpose="screen", seed=seed, profile_above=0, **sizing)
    digests = [await store.put(patch) for patch in patches]
    return await trial.measure(_job(state, order, task.settings, digests, gpus[:needed]), store, folder, held)


def _job(
    state: State, order: TrialOrdered, settings: Settings, patches: Sequence[str], devices: Sequence[str]
) -> trial.Job:
    launchable = dispatch.launchable(state, settings)
    calibrated = [earlier.measurement for earlier in calibrations(state) if earlier.measurement]
    return trial.Job(
        launchable.spec,
        launchable.survey,
        order,
        launchable.settings,
        state.reference,
        state.started.inputs,
        context=calibrated[0].context if calibrated else None,
        campaign=state.id,
        patches=patches,
        devices=devices,
        url=state.started.url,
    )


async def store_large_runs(measurement: Measurement, goal: Goal, store: Store) -> Measurement:
    """If the measurement is too large for an event, its long runs are abridged, and their samples become artifacts."""
    if _fits(measurement):
        return measurement
    size = max(1, _SAMPLES_KEPT // max(1, len(measurement.all_runs)))
    runs = []
    for run in measurement.all_runs:
        if run.requests > size:
            artifact = await store.put(large_runs.AllSamples(samples=run.samples).model_dump_json().encode())
            runs.append(await asyncio.to_thread(large_runs.abridge, run, artifact, size, goal.limits))
        else:
            runs.append(run)
    main = len(measurement.runs)
    return measurement.model_copy(update={"runs": tuple(runs[:main]), "other_points": tuple(runs[main:])})


def fit_in_event(measurement: Measurement) -> Measurement:
    """If the measurement is too large for an event, drops the profile's kernels, and then the whole profile."""
    without_kernels = measurement.profile.truncated(0, 0) if measurement.profile else None
    for profile in measurement.profile, without_kernels, None:
        smaller = measurement.model_copy(update={"profile": profile})
        if _fits(smaller):
            return smaller
    return _host_failure("the measurement does not fit in an event: give workload.sweep fewer concurrencies")


def _fits(measurement: Measurement) -> bool:
    return len(measurement.model_dump_json().encode()) <= _MAX_MEASUREMENT_BYTES


def _host_failure(message: str) -> Measurement:
    return Measurement(failure=Failure(stage="prepare", kind="host", message=message))


def _describe_error(error: Exception) -> str:
    if not isinstance(error, Fault | OSError):
        logger.error("unexpected failure", exc_info=error)
    return (str(error) or type(error).__name__)[:8000]
