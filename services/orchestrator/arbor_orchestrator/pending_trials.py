"""Trials that have been ordered and not yet reviewed: when to wait for them, and when to cancel one."""

from arbor_orchestrator.proof import comparisons
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.events import TrialCancelled
from arbor_schemas.state import Trial

_MAX_GPU_WAIT = 120  # seconds


def cancel_or_wait(turn: Turn) -> Decision | None:
    pending = turn.state.pending
    for trial in pending:
        if trial.measurement is not None:
            continue
        if reason := _reason_to_cancel(turn, trial):
            return [TrialCancelled(trial=trial.id, reason=reason)]
    # Nothing is ordered while a review is due: the review may change the choice, and the Critic may be down.
    review_due = any(trial.measurement for trial in pending)
    if review_due or len(pending) >= turn.max_parallel_trials:
        return WAIT
    return None


def _reason_to_cancel(turn: Turn, trial: Trial) -> str | None:
    state = turn.state
    order = trial.order
    part_of_search = order.purpose in ("screen", "calibrate", "profile", "check")
    if state.stop and (turn.aborted or part_of_search):
        return "the campaign was stopped"
    if turn.grace_period_over:
        return "the time budget ran out"
    if state.forbidding_motion(trial.settings):
        return "a constraint forbids these settings"
    if order.comparison is not None and not comparisons.is_current(state, state.comparisons[order.comparison]):
        return "its comparison has ended"

    claim = state.claims.get(f"trial/{trial.id}")
    unattended = claim is None or claim.process not in state.profilers
    if unattended and turn.usable_devices and not turn.usable_devices.issuperset(state.required_devices(trial)):
        return "the devices that its pair must run on are no longer available"

    if unattended and order.purpose == "screen" and _waits_for_more_gpus(turn, trial):
        return "too few GPUs are idle for these settings"

    # With no launch left, no other profiler can take over from one that has died.
    overdue = turn.seconds_spent > trial.ordered_at + order.seconds + order.startup_allowance
    if state.launches >= state.spec.budget.launches and (overdue or claim is None):
        return "the launch budget ran out"
    return None


def _waits_for_more_gpus(turn: Turn, trial: Trial) -> bool:
    """Whether no profiler has taken the trial, although the original would fit on GPUs that nothing is using."""
    state = turn.state
    some_occupied = any(gpu.occupied for profiler in state.profilers.values() for gpu in profiler.offer.gpus)
    nothing_runs = not any(f"trial/{pending.id}" in state.claims for pending in state.pending)
    quiet_seconds = turn.now - state.clock
    return some_occupied and bool(turn.usable_devices) and nothing_runs and quiet_seconds > _MAX_GPU_WAIT
