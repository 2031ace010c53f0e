"""Before the search: measure the original against itself."""

from arbor_orchestrator.proof.final import give_up
from arbor_orchestrator.search.profiling import wraps_server
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.analysis.metrics import scoreless
from arbor_schemas.events import StopReason, TrialOrdered
from arbor_schemas.state import ROOT, Trial

_TRIES = 3  # failures in a row that end the campaign
_SEND_SHARE = 1 / 40  # of the time, for sending one launch's requests; a slower original gets fewer of them
_SECOND_SHARE = 0.15  # of the time, for the second launch
_SCORELESS = "The original has no {} to improve on: relax goal.limits, or ask for more output tokens."


def calibrate(turn: Turn) -> Decision | None:
    state = turn.state
    if state.surveyed and not state.survey:
        return [give_up(turn, "failed", f"The host could not be surveyed: {state.surveyed.error}")]
    sound = calibrations(state)
    if any(trial.measurement and scoreless(trial.measurement, state.spec.goal) for trial in sound):
        return [give_up(turn, "failed", _SCORELESS.format(state.spec.goal.metric))]
    running = [trial for trial in state.pending if trial.order.purpose == "calibrate"]
    if running and not sound:
        return WAIT  # for the reference
    if len(sound) + len(running) >= _wanted(turn):
        return None
    tried = [trial for trial in state.trials if trial.order.purpose == "calibrate" and not trial.pending]
    if state.stop:
        return [give_up(turn, "stopped", "Stopped before the original had been measured.")]
    if _hopeless(tried, sound) and not _second_opinion(turn, tried):
        return [give_up(turn, "failed", f"The original command could not be measured: {tried[-1].fault}")]
    if not turn.affords(1, turn.launch_seconds({})):
        if running:
            return WAIT
        short: StopReason = "launches" if turn.launches_left <= 0 else "time"
        return [give_up(turn, short, "The budget ended before the original had been measured; give it more.")]
    if not state.survey:
        return WAIT
    return [_second(turn) if sound else _first(turn)]


def _first(turn: Turn) -> TrialOrdered:
    """It records the references for accuracy, and how many requests the time allows."""
    send_seconds = _SEND_SHARE * turn.state.spec.budget.time
    return turn.order(ROOT, "calibrate", probe=True, thorough=True, sweep=True, send_seconds=send_seconds)


def _second(turn: Turn) -> TrialOrdered:
    """It shows how far the original strays from itself, and where its time goes. A slow one does less of that."""
    spare = _SECOND_SHARE * turn.state.spec.budget.time - turn.launch_seconds({})
    probe = turn.probe_seconds({}) + turn.task_seconds({}) <= spare or turn.task_seconds({}) > 0
    profile_above = None if wraps_server(turn.state) else 0
    return turn.order(ROOT, "calibrate", probe=probe, thorough=probe, profile_above=profile_above)


def _wanted(turn: Turn) -> int:
    state = turn.state
    if any(trial.order.purpose not in ("calibrate", "profile") for trial in state.trials):
        return 0
    slow = turn.launch_seconds({}) > _SECOND_SHARE * state.spec.budget.time
    return 1 if slow else 2


def _hopeless(tried: list[Trial], sound: list[Trial]) -> bool:
    if tried and not sound:
        failure = tried[-1].measurement and tried[-1].measurement.failure
        never_ready = failure and (failure.stage, failure.kind) == ("start", "budget")
        if never_ready or tried[-1].condemned:
            return True
    return len(tried) >= _TRIES and all(trial.verdict != "sound" for trial in tried[-_TRIES:])


def _second_opinion(turn: Turn, tried: list[Trial]) -> bool:
    """So far it has failed in one place only, and the next launch will go to another."""
    return len({trial.devices for trial in tried}) == 1 and turn.usable != turn.state.offered
