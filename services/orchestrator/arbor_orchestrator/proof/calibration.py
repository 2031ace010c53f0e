"""Before the search: launch the original twice, to learn its speed, its noise and its answers."""

from arbor_orchestrator.proof.final import return_original
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.analysis.metrics import has_zero_score
from arbor_schemas.analysis.soak import original_soak
from arbor_schemas.events import StopReason, TrialOrdered
from arbor_schemas.spec import Goal
from arbor_schemas.state import ROOT, Trial

_MAX_CONSECUTIVE_FAILURES = 3
_SEND_SHARE = 1 / 40  # of the time budget, for sending one launch's requests; a slower original gets fewer requests
_SECOND_LAUNCH_SHARE = 0.15  # of the time budget


def calibrate(turn: Turn) -> Decision | None:
    state = turn.state
    if state.surveyed and not state.survey:
        return [return_original(turn, "failed", f"The host could not be surveyed: {state.surveyed.error}")]

    goal = state.spec.goal
    sound = calibrations(state)
    if any(trial.measurement and has_zero_score(trial.measurement, goal) for trial in sound):
        return [return_original(turn, "failed", f"The original has no {goal.metric} to improve on: {_remedy(goal)}.")]

    running = [trial for trial in state.pending if trial.order.purpose == "calibrate"]
    if running and not sound:
        return WAIT  # the second launch needs the first one's reference answers
    if len(sound) + len(running) >= launches_wanted(turn):
        return None
    if state.stop:
        return [return_original(turn, "stopped", "Stopped before the original had been measured.")]

    if failed := hopeless_launch(turn):
        return [return_original(turn, "failed", f"The original command could not be measured: {failed.problem_text}")]

    if not turn.affords(1, turn.launch_seconds({})):
        if running:
            return WAIT
        exhausted: StopReason = "launches" if turn.launches_left <= 0 else "time"
        message = f"The budget ran out before the original had been measured. Raise budget.{exhausted}."
        return [return_original(turn, exhausted, message)]
    if not state.survey:
        return WAIT
    return [_order_second_launch(turn) if sound else _order_first_launch(turn)]


def hopeless_launch(turn: Turn) -> Trial | None:
    """The original's latest launch, if it failed and another attempt would fail too."""
    state = turn.state
    finished = [trial for trial in state.trials if trial.order.purpose == "calibrate" and not trial.pending]
    finished = [trial for trial in finished if not (trial.measurement and trial.measurement.telemetry.gpu_intruded)]
    if _retry_is_futile(finished, calibrations(state)) and not _can_retry_on_other_devices(turn, finished):
        return finished[-1]
    return None


def _remedy(goal: Goal) -> str:
    if goal.metric == "goodput":
        return (
            "no request met goal.limits. Relax them, or set goal.metric to capacity, which looks for a load that does"
        )
    return "ask for more output tokens"


def _order_first_launch(turn: Turn) -> TrialOrdered:
    """This launch records the reference answers for accuracy, and how many requests the time allows."""
    send_seconds = _SEND_SHARE * turn.state.spec.budget.time
    soak = turn.soak_options()
    return turn.order_trial(ROOT, "calibrate", probe=True, thorough=True, sweep=True, send_seconds=send_seconds, **soak)


def _order_second_launch(turn: Turn) -> TrialOrdered:
    """This launch shows how the original varies, and is profiled. A slow original may skip the probe."""
    spare_seconds = _SECOND_LAUNCH_SHARE * turn.state.spec.budget.time - turn.launch_seconds({})
    has_accuracy_task = turn.task_seconds({}) > 0
    probe = has_accuracy_task or turn.probe_seconds({}) <= spare_seconds
    profile_above = None if turn.profiler_wraps_server else 0
    soak = {} if original_soak(turn.state) else turn.soak_options()
    return turn.order_trial(ROOT, "calibrate", probe=probe, thorough=probe, profile_above=profile_above, **soak)


def launches_wanted(turn: Turn) -> int:
    state = turn.state
    search_has_begun = any(trial.order.purpose not in ("calibrate", "profile") for trial in state.trials)
    if search_has_begun:
        return 0
    slow = turn.launch_seconds({}) > _SECOND_LAUNCH_SHARE * state.spec.budget.time
    return 1 if slow else 2


def _retry_is_futile(finished: list[Trial], sound: list[Trial]) -> bool:
    if finished and not sound:
        last = finished[-1]
        failure = last.measurement.failure if last.measurement else None
        never_ready = failure is not None and failure.stage == "start" and failure.kind == "budget"
        if never_ready or last.blames_change:
            return True
    latest = finished[-_MAX_CONSECUTIVE_FAILURES:]
    return len(latest) == _MAX_CONSECUTIVE_FAILURES and all(trial.verdict != "sound" for trial in latest)


def _can_retry_on_other_devices(turn: Turn, finished: list[Trial]) -> bool:
    """Whether every failure was on the same devices, and the next launch will go to other ones."""
    failed_in_one_place = len({trial.devices for trial in finished}) == 1
    some_devices_excluded = turn.usable_devices != turn.state.offered
    return failed_in_one_place and some_devices_excluded
