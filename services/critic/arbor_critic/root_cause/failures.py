"""The verdict on a launch that failed: the cause, and whether the change or the host is to blame."""

from io import StringIO
from itertools import chain

from arbor_critic.root_cause.constraints import ERRATIC
from arbor_critic.root_cause.diagnosis import diagnose
from arbor_schemas.analysis.evidence import launches_of
from arbor_schemas.analysis.faults import served
from arbor_schemas.analysis.metrics import completed
from arbor_schemas.causes import Diagnosis
from arbor_schemas.events import Finding, TrialReviewed
from arbor_schemas.measurements import Measurement
from arbor_schemas.state import State, Trial

_STUCK = 3  # times the original's launch; one that was cut off sooner had too little time to be judged
_TAKEN = 0.05  # of a GPU's memory, beyond what others held when the original ran


def examine(state: State, measurement: Measurement, log: str) -> Diagnosis:
    failure, telemetry = measurement.failure, measurement.telemetry
    if telemetry.ecc_errors:
        return Diagnosis(cause="environment", evidence=(f"the GPU had {telemetry.ecc_errors} uncorrected errors",))
    errors = dict.fromkeys(sample.error for run in measurement.runs for sample in run.samples if sample.error)
    lines = StringIO(log) if log else failure.log_tail if failure else ()
    said = [failure.message] if failure and failure.kind in ("error", "host") else []
    stalled = failure is not None and failure.kind in ("timeout", "budget")
    found = diagnose(chain(lines, errors, said), failure.exit_code if failure else None, stalled)
    if telemetry.oom_kills and failure and failure.exit_code and found.cause in ("unknown", "hang"):
        return Diagnosis(cause="out_of_memory", evidence=("the kernel killed a process for lack of memory",))
    usual = max((t.measurement.telemetry.gpu_taken for t in launches_of(state, {}) if t.measurement), default=0)
    if found.cause == "out_of_memory" and telemetry.gpu_taken > usual + _TAKEN:
        held = f"other programs held {telemetry.gpu_taken:.0%} of the GPU's memory"
        return Diagnosis(cause="environment", evidence=(held, *found.evidence))
    return found


def judge(state: State, trial: Trial, measurement: Measurement, diagnosis: Diagnosis) -> TrialReviewed:
    failure, original = measurement.failure, launches_of(state, {})
    if failure and failure.kind == "budget":
        timed = (t.measurement for t in original if t.measurement)
        usual = max((m.seconds - m.profile_seconds for m in timed), default=None)
        if usual is None or trial.order.seconds < _STUCK * usual:
            return TrialReviewed(
                trial=trial.id, verdict="faulty", findings=(Finding(rule="budget", detail=failure.message),)
            )
        if trial.settings and _crawling(measurement):
            slow = Finding(rule="too_slow", detail=f"it is far slower than the original: {failure.message}")
            return TrialReviewed(trial=trial.id, verdict="harmful", findings=(slow,))
    what = diagnosis.evidence[0] if diagnosis.evidence else failure.message if failure else "requests failed"
    label = diagnosis.cause.replace("_", " ") if diagnosis.cause != "unknown" or not failure else failure.message
    detail = what if label == what else f"{label}: {what}"
    host = diagnosis.blame == "host" and not _singled_out(state, trial)
    host |= diagnosis.cause in ERRATIC and unproven(state, trial)
    # The original has worked here before, so it is the host that has changed.
    if (original and (host or not trial.settings)) or (failure and failure.kind == "host"):
        finding = Finding(rule="host", detail=detail)
        return TrialReviewed(trial=trial.id, verdict="faulty", findings=(finding,), diagnosis=diagnosis)
    finding = Finding(rule=diagnosis.cause, detail=detail)
    return TrialReviewed(trial=trial.id, verdict="crashed", findings=(finding,), diagnosis=diagnosis)


def unproven(state: State, trial: Trial) -> bool:
    """Nothing has worked yet on one of its devices."""
    return not set(trial.devices) <= {device for other in state.trials if served(other) for device in other.devices}


def refused_to_start(trial: Trial) -> bool:
    """It exited as it started, for no cause that the rules know. Servers turn down a combination of flags that way."""
    failure = trial.measurement.failure if trial.measurement else None
    return failure is not None and (failure.stage, failure.kind) == ("start", "exit") and trial.rules == {"unknown"}


def _crawling(measurement: Measurement) -> bool:
    """Requests were still being completed when the time ran out."""
    if not (measurement.failure and measurement.failure.stage == "load" and measurement.runs):
        return False
    run = measurement.runs[-1]
    return bool(done := completed(run)) and max(s.done for s in done) > max(s.done for s in run.samples) / 2


def _singled_out(state: State, trial: Trial) -> bool:
    """It looked like the host's fault before, but another launch has worked since."""
    earlier = [
        t.id for t in state.trials[state.watched_from : trial.id] if t.settings == trial.settings and "host" in t.rules
    ]
    return len(earlier) > 1 and any(
        served(t) and t.settings != trial.settings for t in state.trials[earlier[-1] : trial.id]
    )
