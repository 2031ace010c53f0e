"""A host on which launches keep failing: first launch the original as a control, then pause for a person."""

from collections.abc import Iterator
from itertools import takewhile

from arbor_critic.root_cause.failures import on_unproven_device, refused_to_start
from arbor_critic.stability.disk import disk_problem
from arbor_schemas.analysis import faults
from arbor_schemas.analysis.faults import HOST_FAULT_RULES, MAX_CONSECUTIVE_FAULTS
from arbor_schemas.events import CampaignPaused, CheckRequested, Event
from arbor_schemas.state import State, Trial

_MAX_CONSECUTIVE_EXPLAINED = 6  # a bold search does run out of memory several times in a row


def watch_host(state: State, trial: Trial) -> Iterator[Event]:
    """Checks the devices that this trial ran on. The campaign is not paused while other devices can do their work."""
    history = [
        other
        for other in state.trials[state.first_trial_since_pause :]
        if other.review and other.devices == trial.devices
    ]
    if not history or faults.quarantined_devices(state).intersection(trial.devices):
        return
    problem = disk_problem(history) or _host_problem(history)
    if problem:
        devices = f" ({', '.join(trial.devices)})" if state.started.fleet else ""
        evidence = tuple(other.id for other in history[-MAX_CONSECUTIVE_FAULTS:])
        yield CampaignPaused(evidence=evidence, reason=problem + devices)
        return
    if faults.was_intruded(trial):  # the cause is known, so a control would waste a launch
        return
    new_device_failed = trial.settings and "host" in trial.broken_rules and on_unproven_device(state, trial)
    if new_device_failed or _needs_control(history):
        last = history[-1]
        reason = "launches keep failing; does the original still work?"
        yield CheckRequested(check=len(state.checks), trial=last.id, without=tuple(last.settings), reason=reason)


def _host_problem(history: list[Trial]) -> str | None:
    """A message for the user, if the control has failed or the host has spoiled several launches in a row."""
    last = history[-1]
    assert last.review is not None
    streak = list(takewhile(lambda trial: trial.broken_rules & HOST_FAULT_RULES, reversed(history)))
    control_failed = last.order.purpose == "check" and not last.settings and "host" in last.broken_rules
    if control_failed or len(streak) >= MAX_CONSECUTIVE_FAULTS:
        return f"A problem on the host prevents valid measurements: {last.review.findings[0].detail}. Fix the host."
    return None


def _needs_control(history: list[Trial]) -> bool:
    """Whether the last two launches look like the host's fault, or several crashed alike whatever was changed."""
    last = history[-1]
    if not last.settings or last.order.purpose == "check":
        return False
    failures = list(takewhile(lambda trial: not faults.server_answered(trial), reversed(history)))
    if len(failures) >= 2 and all("host" in trial.broken_rules for trial in failures[:2]):
        return True
    alike = [trial for trial in failures if trial.verdict == "crashed" and trial.broken_rules == last.broken_rules]
    if not alike:
        return False
    period = _MAX_CONSECUTIVE_EXPLAINED if _explained_by_settings(alike[0]) else MAX_CONSECUTIVE_FAULTS
    return len(alike) % period == 0


def _explained_by_settings(trial: Trial) -> bool:
    diagnosis = trial.review.diagnosis if trial.review else None
    return refused_to_start(trial) or (diagnosis is not None and diagnosis.blame == "direction")
