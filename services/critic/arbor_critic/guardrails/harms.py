"""What a believable launch can show against its change, however fast it was."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

from arbor_schemas.analysis import accuracy
from arbor_schemas.analysis.evidence import launches_of, log_score, mean_latency, noise
from arbor_schemas.events import Finding
from arbor_schemas.measurements import Measurement
from arbor_schemas.state import State, Trial

# By which one launch may miss a latency limit; a keep is judged on the mean of its launches.
_LUCK, _LUCK_NOISES = 1.2, 3
_SWEEP_LOSS, _SWEEP_NOISES = 0.1, 3  # in logs, for one launch


def harms(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    original = launches_of(state, {})
    if frozen := [key for key in state.changes(trial.settings) if state.frozen(key)]:
        yield Finding(rule="frozen", detail=f"it changes {', '.join(frozen)}, which is frozen")
    usual = min((t.measurement.context or 0 for t in original if t.measurement), default=0)
    if measurement.context and measurement.context < usual:
        detail = f"a request may hold {measurement.context} tokens, against {usual} in the original"
        yield Finding(rule="context", detail=detail)
    yield from accuracy.damage(original, state.spec.goal.accuracy, measurement)
    # A keep has passed these on all its launches; one unlucky launch of it is no news.
    if trial.order.purpose == "screen":
        yield from broken_limits(state, [trial])
        yield from _sweep_loss(state, trial, measurement)


def broken_limits(state: State, trials: Sequence[Trial]) -> Iterator[Finding]:
    """Where the original misses a limit too, a change must only be no worse. Goodput counts its limits itself."""
    goal, original = state.spec.goal, launches_of(state, {})
    for name, limit in goal.limits.items() if goal.metric != "goodput" else ():
        seconds, usual = mean_latency(trials, name), mean_latency(original, name)
        logs = [math.log(mean_latency([trial], name) or 1) for trial in original]
        luck = max(_LUCK, math.exp(_LUCK_NOISES * stdev(logs))) if len(logs) > 1 else _LUCK
        if seconds > (max(limit, usual) * luck if usual > limit or len(trials) == 1 else limit):
            yield Finding(rule="latency_limit", detail=f"{name} is {seconds:.3g}s, over the limit of {limit:g}s")


def _sweep_loss(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    baseline = launches_of(state, state.nodes[state.baseline].settings)
    swept = [t for t in baseline if t.measurement and len(t.measurement.runs) > 1]
    for run in range(1, len(measurement.runs)) if swept else ():
        loss = fmean(log_score(state, t, run) for t in swept) - log_score(state, trial, run)
        if loss > max(_SWEEP_LOSS, _SWEEP_NOISES * noise(state).deviation):
            yield Finding(rule="sweep", detail=f"it loses at concurrency {measurement.runs[run].concurrency}")
