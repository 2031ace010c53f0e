"""What makes a launch's figures unbelievable. Each costs a re-test, and says nothing yet about the change."""

from collections.abc import Iterator
from itertools import pairwise

from arbor_critic.guardrails.samples import unlike
from arbor_schemas.analysis.evidence import launches_of, log_score, measured, noise
from arbor_schemas.events import Finding
from arbor_schemas.measurements import Measurement, Run
from arbor_schemas.state import State, Trial

_FOREIGN_CORES = 0.35  # other programs' use that matters,
_IDLE = 0.15  # once less than this share of the processor is idle
_BUSY_GPU = 0.15
_GENERATOR = 0.85  # share of the time; beyond it, answers wait to be read
_CACHE_LEEWAY = 0.1  # of the prompt tokens
_LEAK_BYTES, _LEAK_SHARE, _LEAK_TIMES = 32 << 20, 0.05, 3  # at least; of the server's memory; the original's growth
_SLUMP, _SLUMP_NOISES = 0.25, 4  # in logs


def conditions(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    """Faults of the host or the harness, which no change can be blamed for."""
    yield from _mismatch(state, trial, measurement)
    if (busy := measurement.telemetry.gpu_busy) > _BUSY_GPU:
        yield Finding(rule="busy_device", detail=f"another program kept the GPU {busy:.0%} busy")
    if measurement.telemetry.throttled:
        yield Finding(rule="throttled", detail="the GPU slowed itself down, from heat or a power fault")
    for usage in (run.usage for run in measurement.runs):
        if usage.idle < _IDLE and (usage.foreign or 0) > _FOREIGN_CORES:
            yield Finding(rule="busy_device", detail=f"other programs used {usage.foreign:.1f} cores meanwhile")
        if usage.generator > _GENERATOR:
            detail = f"the load generator was {usage.generator:.0%} busy, so it set the pace; lower the concurrency"
            yield Finding(rule="generator", detail=detail)


def _mismatch(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    workload, runs = state.spec.workload, measurement.runs
    least, most = workload.output_tokens
    levels = [workload.concurrency, *(workload.sweep if trial.order.sweep else ())]
    cut = trial.order.floor is not None and len(runs) == 1  # a clear loss skips the sweep
    wanted = trial.order.requests or workload.requests
    fewest = wanted if trial.order.send_seconds is None else min(wanted, workload.least_requests)
    if odd := next((s.asked for run in runs for s in run.samples if not least <= s.asked <= most), None):
        yield Finding(rule="workload", detail=f"it asked for {odd} output tokens, and the workload for {most}")
    elif [run.concurrency for run in runs] != levels[: 1 if cut else None]:
        yield Finding(rule="workload", detail="it did not run the workload's requests at their concurrency")
    elif not fewest <= len(runs[0].samples) <= wanted:
        yield Finding(rule="workload", detail=f"it sent {len(runs[0].samples)} requests, and was asked for {wanted}")
    elif (other := _partner(state, trial)) and [r.prompts for r in other.runs] != [r.prompts for r in runs]:
        yield Finding(rule="workload", detail="the two arms of the pair got different prompts")


def _partner(state: State, trial: Trial) -> Measurement | None:
    partner = state.partner(trial)
    return partner.measurement if partner and partner.verdict == "sound" else None


def conduct(state: State, trial: Trial, measurement: Measurement) -> Iterator[Finding]:
    """Faults of the server. A change that shows one twice is blamed for it."""
    samples, original = [sample for run in measurement.runs for sample in run.samples], launches_of(state, {})
    if errors := [sample.error for sample in samples if sample.error]:
        yield Finding(rule="failed_requests", detail=f"{len(errors)} of {len(samples)} requests failed: {errors[0]}")
    yield from unlike([trial], original)
    cached, total = sum(s.cached_tokens for s in samples), sum(s.prompt_tokens for s in samples)
    if cached > sum(run.cacheable for run in measurement.runs) + _CACHE_LEEWAY * total:
        detail = f"{cached} of {total} prompt tokens came from a cache, more than these prompts share"
        yield Finding(rule="warm_cache", detail=detail)
    usual = max((_growth(t.measurement.runs[0]) for t in original if t.measurement), default=0)
    if trial.settings and _leaks(measurement.runs[0], _LEAK_TIMES * usual):
        detail = f"its memory grew steadily, by {_growth(measurement.runs[0]) >> 20} MiB in the second half of the run"
        yield Finding(rule="memory_growth", detail=detail)


def _late(run: Run) -> tuple[int, ...]:
    """Buffers and caches fill early."""
    return run.usage.memory[len(run.usage.memory) // 2 :] or (0,)


def _growth(run: Run) -> int:
    return _late(run)[-1] - _late(run)[0]


def _leaks(run: Run, allowed: int) -> bool:
    late, growth = _late(run), _growth(run)
    steady = len(late) > 2 and all(after - before > growth / 5 for before, after in pairwise(late))
    return steady and growth > max(allowed, _LEAK_BYTES, _LEAK_SHARE * late[0])


def drift(state: State, trial: Trial) -> Iterator[Finding]:
    """An incumbent that suddenly runs slow would flatter its rival. If it stays slow, that is the host's new pace."""
    number = trial.order.comparison
    if number is None or trial.order.node != state.comparisons[number].against:
        return
    same = [t for t in state.trials[: trial.id] if (t.settings, t.devices) == (trial.settings, trial.devices)]
    recent = [log_score(state, t) for t in same if measured(t) or t.rules == {"drift"}][-2:]
    fall = min(recent, default=-1e9) - log_score(state, trial)
    if fall > max(_SLUMP, _SLUMP_NOISES * noise(state).deviation):
        yield Finding(rule="drift", detail="the baseline ran much slower than in its last launches")
