"""Which failures count against a change, and which against a device. Both voters must agree on that."""

from collections import defaultdict
from itertools import takewhile

from arbor_schemas.state import State, Trial

HOST_FAULT_RULES = {"host", "busy_device", "throttled"}
MAX_CONSECUTIVE_FAULTS = 3
_QUARANTINE_TRIALS = 200  # after this many, a device gets another chance


def server_answered(trial: Trial) -> bool:
    """Whether the server started and answered, even if its answers were harmful."""
    return trial.verdict in ("sound", "harmful")


def crashes_caused_by_host(state: State) -> set[int]:
    """The crashed trials that are the host's fault: the original failed too, before any launch worked there again."""
    host_crashes: set[int] = set()
    recent_crashes = defaultdict[tuple[str, ...], list[int]](list)  # by devices
    for trial in state.trials:
        if server_answered(trial):
            recent_crashes[trial.devices] = []
        elif trial.verdict == "crashed":
            recent_crashes[trial.devices].append(trial.id)
        elif _original_failed(trial):
            host_crashes.update(recent_crashes[trial.devices])
    return host_crashes


def quarantined_devices(state: State) -> set[str]:
    """The devices that get no more trials, since launches keep failing on them. Empty if no other device would be left.

    A new offer of a device clears its record.
    """
    if len(state.offered) < 2:
        return set()
    offered_at: dict[str, int] = {}
    for profiler in sorted(state.profilers.values(), key=lambda profiler: profiler.first_trial):
        offered_at |= dict.fromkeys(profiler.offer.devices, profiler.first_trial)
    history = defaultdict[str, list[Trial]](list)
    first_counted = max(state.first_trial_since_pause, len(state.trials) - _QUARANTINE_TRIALS)
    for trial in state.trials[first_counted:]:
        for device in trial.devices:
            if trial.review and trial.id >= offered_at.get(device, 0):
                history[device].append(trial)
    unhealthy = {device for device in offered_at if _is_unhealthy(history[device])}
    return set() if unhealthy == offered_at.keys() else unhealthy


def _is_unhealthy(history: list[Trial]) -> bool:
    """Whether one device's latest launches show that it is broken."""
    streak = list(takewhile(_is_host_fault, reversed(history)))
    if len(streak) >= MAX_CONSECUTIVE_FAULTS:
        return True
    if not streak or not _original_failed(history[-1]):
        return False
    # One failure of the original, right after a good launch, may be bad luck.
    return len(history) == 1 or not server_answered(history[-2])


def _is_host_fault(trial: Trial) -> bool:
    original_crashed = trial.verdict == "crashed" and not trial.settings
    return original_crashed or bool(trial.broken_rules & HOST_FAULT_RULES)


def _original_failed(trial: Trial) -> bool:
    failed = not trial.settings and trial.review is not None and trial.review.diagnosis is not None
    return failed and not was_intruded(trial)


def was_intruded(trial: Trial) -> bool:
    """Whether another program came onto the trial's GPUs. That says nothing about the change, or about the GPUs."""
    return trial.measurement is not None and trial.measurement.telemetry.gpu_intruded


def is_still_blamed(state: State, trial: Trial) -> bool:
    """Whether the trial's change crashed or did harm, and no clean reproduction has cleared it since."""
    cleared = any(motion.status == "lapsed" and trial.id in motion.event.evidence for motion in state.motions)
    return trial.blames_change and not cleared


def trial_of_check(state: State, check: int) -> Trial | None:
    """The trial that settles a check. If none does yet, the check's latest trial, if it has any."""
    trials = [trial for trial in state.trials if trial.order.check == check]
    for trial in trials:
        if trial.is_evidence:
            return trial
    return trials[-1] if trials else None
