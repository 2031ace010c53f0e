"""The verdict on one launch, from its raw samples and its log. The guardrails are listed in `guardrails/checks.py`."""

from arbor_critic.guardrails import checks
from arbor_critic.guardrails.checks import run_checks
from arbor_critic.introspection.inert_settings import find_inert_settings
from arbor_critic.root_cause.failures import diagnose_launch, review_failure
from arbor_schemas.analysis import loads
from arbor_schemas.analysis.rival import is_rival
from arbor_schemas.events import Finding, TrialReviewed
from arbor_schemas.state import State, Trial


def review(state: State, trial: Trial, log: str) -> TrialReviewed:
    """The order matters: a change is not blamed for harm that an invalid measurement seems to show."""
    measurement = trial.measurement
    assert measurement is not None

    if trial.order.purpose == "profile":  # no decision rests on it, and profiling can crash a sound server
        if measurement.failure:
            return _faulty(trial, (Finding(rule="profile", detail=measurement.failure.message),))
        return TrialReviewed(trial=trial.id, verdict="sound")

    if measurement.failure and measurement.telemetry.stalled_seconds:  # Arbor's own fault, so nothing is diagnosed
        return _faulty(trial, (Finding(rule="host", detail=measurement.failure.message),))

    requests_failed = any(sample.error for run in measurement.runs for sample in run.samples)
    requests_failed |= any(map(loads.server_error, measurement.other_points))
    if measurement.failure or requests_failed:
        diagnosis = diagnose_launch(state, measurement, log)
        if measurement.failure or diagnosis.blame == "direction":
            return review_failure(state, trial, measurement, diagnosis)

    if findings := run_checks(checks.MEASUREMENT_CHECKS, state, trial, measurement):
        return _faulty(trial, findings)

    if findings := run_checks(checks.server_checks(state), state, trial, measurement):
        recurring = _recurring(state, trial, findings)
        return _harmful(trial, recurring) if recurring else _faulty(trial, findings)

    if is_rival(state, trial.settings):
        notes = run_checks(checks.RIVAL_NOTES, state, trial, measurement)
        return TrialReviewed(trial=trial.id, verdict="sound", findings=notes)

    findings = run_checks(checks.HARM_CHECKS, state, trial, measurement) if trial.settings else ()
    if findings:
        only_task_score = [finding.rule for finding in findings] == ["task"]
        may_be_chance = only_task_score and not _recurring(state, trial, findings)
        return _faulty(trial, findings) if may_be_chance else _harmful(trial, findings)

    if findings := run_checks(checks.BASELINE_CHECKS, state, trial, measurement):
        return _faulty(trial, findings)

    findings = find_inert_settings(state, trial, log)
    inert = tuple(finding.setting for finding in findings)
    return TrialReviewed(trial=trial.id, verdict="sound", findings=findings, inert=inert)


def _faulty(trial: Trial, findings: tuple[Finding, ...]) -> TrialReviewed:
    return TrialReviewed(trial=trial.id, verdict="faulty", findings=findings)


def _harmful(trial: Trial, findings: tuple[Finding, ...]) -> TrialReviewed:
    return TrialReviewed(trial=trial.id, verdict="harmful", findings=findings)


def _recurring(state: State, trial: Trial, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """The findings that the same change has had before. Except in a screen, those that the original had are excused."""
    if not trial.settings:
        return ()
    broken_before = {rule for other in state.trials if other.settings == trial.settings for rule in other.broken_rules}
    if trial.order.purpose != "screen":
        broken_before -= {rule for other in state.trials if not other.settings for rule in other.broken_rules}
    return tuple(finding for finding in findings if finding.rule in broken_before)
