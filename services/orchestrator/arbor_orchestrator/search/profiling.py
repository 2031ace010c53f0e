"""When to profile. A launch is profiled after its timed run, so a profile usually costs no launch of its own."""

from arbor_orchestrator.turn import Decision, Turn
from arbor_schemas.analysis import metrics
from arbor_schemas.measurements import Measurement
from arbor_schemas.profiles import Profile
from arbor_schemas.state import ROOT, State

_REPROFILE_RATIO = 1.25  # this much faster than every profiled launch, the bottleneck may have moved

# For a launch that only profiles.
_TIMEOUT_FACTOR = 3  # times a timed launch's timeout: profilers are slow to write their traces
_MAX_TIME_SHARE = 0.2  # of the time left
_MIN_LAUNCH_BUDGET = 16


def latest_profile(state: State) -> Profile | None:
    profiled = _profiled_measurements(state)
    return profiled[-1].profile if profiled else None


def reprofile_threshold(state: State) -> float | None:
    """The score above which a screen is profiled. None unless a profiler has been seen to work in this campaign."""
    scores = []
    for measurement in _profiled_measurements(state):
        if measurement.runs and measurement.profile and measurement.profile.categories:
            scores.append(metrics.score(measurement, state.spec.goal))
    return _REPROFILE_RATIO * max(scores) if scores else None


def order_profile_launch(turn: Turn) -> Decision | None:
    """A profiler that wraps the server needs a launch of its own. The original gets one, before the first screen."""
    state = turn.state
    if not turn.profiler_wraps_server or state.stop or state.spec.budget.launches < _MIN_LAUNCH_BUDGET:
        return None
    if any(trial.order.purpose in ("profile", "screen") for trial in state.trials):
        return None
    timeout = min(_TIMEOUT_FACTOR * turn.launch_timeout(), _MAX_TIME_SHARE * turn.seconds_left)
    if timeout < turn.launch_seconds({}) or not turn.affords(1, timeout):
        return None
    return [turn.order_trial(ROOT, "profile", timeout)]


def _profiled_measurements(state: State) -> list[Measurement]:
    sound = [trial.measurement for trial in state.trials if trial.verdict == "sound" and trial.measurement]
    return [measurement for measurement in sound if _has_content(measurement.profile)]


def _has_content(profile: Profile | None) -> bool:
    return profile is not None and bool(profile.categories or profile.phases)
