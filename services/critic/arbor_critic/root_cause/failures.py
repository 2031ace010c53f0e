"""The verdict on a launch that failed: the cause, and whether the change or the host is to blame."""

from collections.abc import Iterator
from io import StringIO

from arbor_critic.root_cause.constraints import ERRATIC_CAUSES
from arbor_critic.root_cause.diagnosis import diagnose
from arbor_schemas.analysis.evidence import launches_of
from arbor_schemas.analysis.faults import server_answered
from arbor_schemas.analysis.metrics import completed_requests
from arbor_schemas.causes import Diagnosis
from arbor_schemas.events import Finding, TrialReviewed
from arbor_schemas.measurements import Failure, Measurement
from arbor_schemas.state import State, Trial

_HANG_FACTOR = 3  # times the original's launch; a launch that was cut off sooner had too little time to be judged
_GPU_MEMORY_TOLERANCE = 0.05  # share that other programs may hold, beyond what they held when the original ran


def diagnose_launch(state: State, measurement: Measurement, log: str) -> Diagnosis:
    """The root cause according to the log, corrected by the host's telemetry."""
    failure = measurement.failure
    telemetry = measurement.telemetry
    if telemetry.ecc_errors:
        return Diagnosis(cause="environment", evidence=(f"the GPU had {telemetry.ecc_errors} uncorrected errors",))

    exit_code = failure.exit_code if failure else None
    stalled = failure is not None and failure.kind in ("timeout", "budget")
    diagnosis = diagnose(_lines_to_diagnose(measurement, log), exit_code, stalled)
    if telemetry.oom_kills and exit_code and diagnosis.cause in ("unknown", "hang"):
        return Diagnosis(cause="out_of_memory", evidence=("the kernel killed a process for lack of memory",))

    usually_taken = max((original.telemetry.gpu_taken for original in _original_measurements(state)), default=0)
    if diagnosis.cause == "out_of_memory" and telemetry.gpu_taken > usually_taken + _GPU_MEMORY_TOLERANCE:
        taken = f"other programs held {telemetry.gpu_taken:.0%} of the GPU's memory"
        return Diagnosis(cause="environment", evidence=(taken, *diagnosis.evidence))
    return diagnosis


def _lines_to_diagnose(measurement: Measurement, log: str) -> Iterator[str]:
    """The server's log, then each distinct error of a request, then the error that the profiler met."""
    failure = measurement.failure
    if log:
        yield from StringIO(log)
    elif failure:
        yield from failure.log_tail
    yield from dict.fromkeys(sample.error for run in measurement.runs for sample in run.samples if sample.error)
    if failure and failure.kind in ("error", "host"):
        yield failure.message


def review_failure(state: State, trial: Trial, measurement: Measurement, diagnosis: Diagnosis) -> TrialReviewed:
    failure = measurement.failure
    if failure and failure.kind == "budget":
        if not _had_enough_time(state, trial):
            finding = Finding(rule="budget", detail=failure.message)
            return TrialReviewed(trial=trial.id, verdict="faulty", findings=(finding,))
        if trial.settings and _was_still_serving(measurement):
            finding = Finding(rule="too_slow", detail=f"it is far slower than the original: {failure.message}")
            return TrialReviewed(trial=trial.id, verdict="harmful", findings=(finding,))
    detail = _describe_failure(failure, diagnosis)
    if _is_host_at_fault(state, trial, failure, diagnosis):
        finding = Finding(rule="host", detail=detail)
        return TrialReviewed(trial=trial.id, verdict="faulty", findings=(finding,), diagnosis=diagnosis)
    finding = Finding(rule=diagnosis.cause, detail=detail)
    return TrialReviewed(trial=trial.id, verdict="crashed", findings=(finding,), diagnosis=diagnosis)


def on_unproven_device(state: State, trial: Trial) -> bool:
    """Whether the trial used a device on which no launch has worked yet."""
    proven = {device for other in state.trials if server_answered(other) for device in other.devices}
    return not proven.issuperset(trial.devices)


def refused_to_start(trial: Trial) -> bool:
    """Whether the server exited while starting, for no known cause. Servers reject a combination of flags that way."""
    failure = trial.measurement.failure if trial.measurement else None
    return (
        failure is not None and (failure.stage, failure.kind) == ("start", "exit") and trial.broken_rules == {"unknown"}
    )


def _original_measurements(state: State) -> list[Measurement]:
    return [trial.measurement for trial in launches_of(state, {}) if trial.measurement]


def _had_enough_time(state: State, trial: Trial) -> bool:
    durations = [
        original.seconds - original.profile_seconds - original.prepare_seconds
        for original in _original_measurements(state)
    ]
    return bool(durations) and trial.order.seconds >= _HANG_FACTOR * max(durations)


def _was_still_serving(measurement: Measurement) -> bool:
    """Whether requests were still being completed in the second half of the run that ran out of time."""
    if not (measurement.failure and measurement.failure.stage == "load" and measurement.runs):
        return False
    run = measurement.runs[-1]
    completion_times = [sample.done for sample in completed_requests(run)]
    if not completion_times:
        return False
    return max(completion_times) > max(sample.done for sample in run.samples) / 2


def _describe_failure(failure: Failure | None, diagnosis: Diagnosis) -> str:
    message = failure.message if failure else "requests failed"
    label = message if failure and diagnosis.cause == "unknown" else diagnosis.cause.replace("_", " ")
    line = diagnosis.evidence[0] if diagnosis.evidence else message
    return line if line == label else f"{label}: {line}"


def _is_host_at_fault(state: State, trial: Trial, failure: Failure | None, diagnosis: Diagnosis) -> bool:
    if failure and failure.kind == "host":
        return True
    if not launches_of(state, {}):
        return False
    if not trial.settings:  # the original has worked before, so the host must have changed
        return True
    if diagnosis.blame == "host":
        return not _only_this_change_fails(state, trial)
    return diagnosis.cause in ERRATIC_CAUSES and on_unproven_device(state, trial)


def _only_this_change_fails(state: State, trial: Trial) -> bool:
    """Whether the host has been blamed twice for these settings, and other settings have worked since."""
    earlier = state.trials[state.first_trial_since_pause : trial.id]
    diagnosed = [other for other in earlier if other.review and other.review.diagnosis]  # a stall has no diagnosis
    blamed_on_host = [
        other.id for other in diagnosed if other.settings == trial.settings and "host" in other.broken_rules
    ]
    if len(blamed_on_host) < 2:
        return False
    since = state.trials[blamed_on_host[-1] : trial.id]
    return any(server_answered(other) and other.settings != trial.settings for other in since)
