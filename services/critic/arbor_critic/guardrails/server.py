"""Guardrails on the server's behaviour: it must answer every request, do all the work, and not leak memory."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from arbor_critic.guardrails.same_work import work_differences
from arbor_schemas.analysis import loads, metrics
from arbor_schemas.analysis.evidence import launches_of
from arbor_schemas.events import Finding
from arbor_schemas.measurements import Measurement, Run
from arbor_schemas.state import State, Trial

_CACHE_TOLERANCE = 0.1  # share of the prompt tokens

# Growth counts as a leak only if it is over all three of these.
_MIN_LEAK_BYTES = 32 << 20
_MIN_LEAK_SHARE = 0.05  # of the server's memory
_MIN_LEAK_FACTOR = 3  # times the original's growth


def failed_requests(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    sent = sum(run.requests for run in measurement.runs)
    failed = sent - sum(map(metrics.completed_count, measurement.runs))
    if failed:
        error = metrics.first_error(*measurement.runs) or "no reason was kept"
        yield Finding(rule="failed_requests", detail=f"{failed} of {sent} requests failed: {error}")


def different_work(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    return work_differences([trial], launches_of(state, {}))


def warm_cache(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    goal = state.spec.goal
    if not goal.chooses_loads:
        yield from _unfair_cache_hits(measurement.runs, where="")
        return
    for point in loads.deciding_runs(measurement, goal):
        yield from _unfair_cache_hits([point], where=f"at a load of {point.load or 0:g}, ")


def _unfair_cache_hits(runs: Sequence[Run], where: str) -> Iterator[Finding]:
    cached = sum(map(metrics.cached_tokens, runs))
    total = sum(map(metrics.prompt_tokens, runs))
    cacheable = sum(run.cacheable for run in runs)
    if cached > cacheable + _CACHE_TOLERANCE * total:
        detail = f"{where}{cached} of {total} prompt tokens came from a cache, more than these prompts share"
        yield Finding(rule="warm_cache", detail=detail)


def memory_growth(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    if not trial.settings:
        return
    original_runs = [launch.measurement.runs[0] for launch in launches_of(state, {}) if launch.measurement]
    original_growth = max(map(_late_growth, original_runs), default=0)
    readings = _late_readings(measurement.runs[0])
    growth = _late_growth(measurement.runs[0])
    is_steady = len(readings) > 2 and all(after - before > growth / 5 for before, after in pairwise(readings))
    allowed = max(_MIN_LEAK_BYTES, _MIN_LEAK_SHARE * readings[0], _MIN_LEAK_FACTOR * original_growth)
    if is_steady and growth > allowed:
        detail = f"its memory grew steadily, by {growth >> 20} MiB in the second half of the run"
        yield Finding(rule="memory_growth", detail=detail)


def _late_readings(run: Run) -> tuple[int, ...]:
    """The server's memory in the second half of the run. In the first half, buffers and caches are still filling."""
    readings = run.usage.memory
    return readings[len(readings) // 2 :] or (0,)


def _late_growth(run: Run) -> int:
    readings = _late_readings(run)
    return readings[-1] - readings[0]
