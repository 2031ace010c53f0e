"""The verdict on one launch, from its raw samples."""

from arbor_critic.accuracy import damage
from arbor_schemas.events import Finding, TrialReviewed
from arbor_schemas.state import State, Trial


def review(state: State, trial: Trial) -> TrialReviewed:
    measurement = trial.measurement
    assert measurement is not None
    if failure := measurement.failure:
        finding = Finding(rule=failure.kind, detail=failure.message)
        blameless = failure.kind in ("host", "budget")
        return TrialReviewed(trial=trial.id, verdict="faulty" if blameless else "crashed", findings=(finding,))
    if errors := [sample.error for run in measurement.runs for sample in run.samples if sample.error]:
        finding = Finding(rule="failed_requests", detail=f"{len(errors)} requests failed: {errors[0]}")
        return TrialReviewed(trial=trial.id, verdict="crashed", findings=(finding,))
    if trial.order.purpose != "calibrate" and measurement.probe and (harm := damage(state, measurement.probe)):
        return TrialReviewed(trial=trial.id, verdict="harmful", findings=(harm,))
    return TrialReviewed(trial=trial.id, verdict="sound")
