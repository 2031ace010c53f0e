"""The verdict on one launch, from its raw samples and its log."""

from arbor_critic.guardrails import validity
from arbor_critic.guardrails.harms import harms
from arbor_critic.introspection import refinement
from arbor_critic.root_cause import failures
from arbor_schemas.events import Finding, TrialReviewed
from arbor_schemas.state import State, Trial


def review(state: State, trial: Trial, log: str) -> TrialReviewed:
    """The order matters: a change is not blamed for a launch that cannot be believed."""
    measurement = trial.measurement
    assert measurement is not None
    if trial.order.purpose == "profile":  # nothing rests on it, and a profiler can upset a sound server
        failed = [Finding(rule="profile", detail=measurement.failure.message)] if measurement.failure else []
        return TrialReviewed(trial=trial.id, verdict="faulty" if failed else "sound", findings=tuple(failed))
    if measurement.failure or any(sample.error for run in measurement.runs for sample in run.samples):
        diagnosis = failures.examine(state, measurement, log)
        if measurement.failure or diagnosis.blame == "direction":
            return failures.judge(state, trial, measurement, diagnosis)
    if findings := _once(*validity.conditions(state, trial, measurement)):
        return TrialReviewed(trial=trial.id, verdict="faulty", findings=findings)
    if findings := _once(*validity.conduct(state, trial, measurement)):
        habit = _habit(state, trial, findings)
        return TrialReviewed(trial=trial.id, verdict="harmful" if habit else "faulty", findings=habit or findings)
    if trial.settings and (findings := _once(*harms(state, trial, measurement))):
        luck = [finding.rule for finding in findings] == ["task"] and not _habit(state, trial, findings)
        return TrialReviewed(trial=trial.id, verdict="faulty" if luck else "harmful", findings=findings)
    if findings := _once(*validity.drift(state, trial)):
        return TrialReviewed(trial=trial.id, verdict="faulty", findings=findings)
    inert = refinement.inert(state, trial, log)
    findings = tuple(Finding(rule="inert", detail=f"{key} never took effect: {why}") for key, why in inert.items())
    return TrialReviewed(trial=trial.id, verdict="sound", findings=findings, inert=tuple(inert))


def _once(*findings: Finding) -> tuple[Finding, ...]:
    return tuple({finding.rule: finding for finding in findings}.values())


def _habit(state: State, trial: Trial, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """Those that a change has shown before, and the original has not."""
    own = {rule for t in state.trials if t.settings == trial.settings for rule in t.rules}
    if trial.order.purpose != "screen":
        own -= {rule for t in state.trials if not t.settings for rule in t.rules}
    return tuple(finding for finding in findings if trial.settings and finding.rule in own)
