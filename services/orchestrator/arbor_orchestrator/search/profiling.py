"""When to profile. A launch is profiled after its timed run, so a profile costs no launch of its own."""

from arbor_orchestrator.turn import Decision, Turn
from arbor_schemas.analysis import metrics
from arbor_schemas.measurements import Measurement
from arbor_schemas.profiles import Profile
from arbor_schemas.state import ROOT, State

_SHIFT = 1.25  # times the score of the last launch to be profiled, by which the bottleneck may have moved
_PATIENCE = 3  # times that of a timed launch: profilers are slow to write
_SMALLEST_BUDGET = 16  # launches, for one to go to a profile alone
_TIME_SHARE = 0.2  # of the time left, that such a launch may take


def wraps_server(state: State) -> bool:
    """The user's own profiler starts the server, and would distort a timed run."""
    return "{command}" in (state.spec.serve.profile or ())


def latest_profile(state: State) -> Profile | None:
    profiled = _profiled(state)
    return profiled[-1].profile if profiled else None


def threshold(state: State) -> float | None:
    """The score above which a screen is profiled. None unless a profiler has been seen to work here."""
    timed = [m for m in _profiled(state) if m.runs and m.profile and m.profile.categories]
    return _SHIFT * max(metrics.score(m, state.spec.goal) for m in timed) if timed else None


def _profiled(state: State) -> list[Measurement]:
    sound = (trial.measurement for trial in state.trials if trial.verdict == "sound")
    return [m for m in sound if m and m.profile and (m.profile.categories or m.profile.phases)]


def profile_alone(turn: Turn) -> Decision | None:
    """The original, once, under a profiler that wraps the server."""
    state = turn.state
    if not wraps_server(state) or state.stop or any(t.order.purpose in ("profile", "screen") for t in state.trials):
        return None
    seconds = min(_PATIENCE * turn.patience(), _TIME_SHARE * turn.seconds_left)
    if state.spec.budget.launches < _SMALLEST_BUDGET or seconds < turn.launch_seconds({}):
        return None
    return [turn.order(ROOT, "profile", seconds)] if turn.affords(1, seconds) else None
