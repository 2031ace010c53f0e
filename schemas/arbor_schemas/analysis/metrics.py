"""Throughput, latency and the like, from raw samples. Both voters, the reports and the audit compute them here."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from arbor_schemas.measurements import Measurement, Run, Sample
from arbor_schemas.probes import Probe
from arbor_schemas.spec import Goal, Latency

_FLOOR = 1e-6  # scores are compared by ratio, so none may be zero
_MAX_TOKEN_LENGTH = 4  # in average tokens; a first chunk with more text than this held several tokens


def completed_requests(run: Run) -> list[Sample]:
    """A request that failed earns nothing, whatever arrived before the error. Of a large run, only a selection."""
    return [sample for sample in run.samples if sample.error is None]


def success_rate(run: Run) -> float:
    """The share of the requests that succeeded."""
    return completed_count(run) / run.requests if run.requests else 0


def completed_count(run: Run) -> int:
    return run.totals.completed if run.totals else len(completed_requests(run))


def duration(run: Run) -> float:
    """Seconds from the first request to the end of the last answer."""
    if not run.samples:
        return _FLOOR
    start = run.totals.start if run.totals else min(sample.sent for sample in run.samples)
    return max(_FLOOR, run.end - start)


def output_tokens(run: Run) -> int:
    return run.totals.tokens if run.totals else sum(sample.tokens for sample in completed_requests(run))


def prompt_tokens(run: Run) -> int:
    return run.totals.prompt_tokens if run.totals else sum(sample.prompt_tokens for sample in run.samples)


def cached_tokens(run: Run) -> int:
    return run.totals.cached_tokens if run.totals else sum(sample.cached_tokens for sample in run.samples)


def throughput(run: Run) -> float:
    """Output tokens a second."""
    return output_tokens(run) / duration(run)


def goodput(run: Run, limits: Mapping[Latency, float]) -> float:
    """Output tokens a second, from the requests that each met every limit."""
    return good_tokens(run, limits) / duration(run)


def good_tokens(run: Run, limits: Mapping[Latency, float]) -> int:
    """Of a large run under other limits than its campaign's, this is an estimate."""
    if run.totals and run.totals.limits == dict(limits):
        return run.totals.good_tokens
    completed = completed_requests(run)
    good = sum(sample.tokens for sample in completed if _meets_limits(sample, limits))
    if run.totals and good:
        return round(run.totals.tokens * good / sum(sample.tokens for sample in completed))
    return good


def _meets_limits(sample: Sample, limits: Mapping[Latency, float]) -> bool:
    return all((request_latency(sample, name) or 0) <= limit for name, limit in limits.items())


def request_latency(sample: Sample, name: str) -> float | None:
    """One request's `ttft`, `tpot` or `e2e`. Tokens come from `usage`: a chunk may carry several."""
    first = sample.done if sample.first is None else sample.first
    if name.startswith("ttft"):
        return first - sample.sent
    if name.startswith("tpot"):
        return _tpot(sample, first) if sample.tokens > 1 else None
    return sample.done - sample.sent


def _tpot(sample: Sample, first: float) -> float:
    """Time per output token. A server must not look faster by holding tokens back for its first chunk."""
    first_chunk_tokens = sample.tokens * sample.early / max(1, sample.chars)
    if first_chunk_tokens <= _MAX_TOKEN_LENGTH:
        return (sample.done - first) / (sample.tokens - 1)
    if first_chunk_tokens <= sample.tokens / 2:
        return (sample.done - first) / (sample.tokens - first_chunk_tokens)
    return (sample.done - sample.sent) / sample.tokens


def latency(run: Run, name: str) -> float | None:
    """Seconds, for a name such as `ttft_p95` or `tpot_mean`."""
    if run.totals:
        return run.totals.latencies.get(name)
    timings = (request_latency(sample, name) for sample in completed_requests(run))
    seconds = sorted(value for value in timings if value is not None)
    if not seconds:
        return None
    statistic = name.partition("_")[2]
    if statistic == "mean":
        return fmean(seconds)
    return _percentile(seconds, int(statistic.removeprefix("p")))


def _percentile(ordered: Sequence[float], percent: int) -> float:
    """By linear interpolation between the closest ranks, which is numpy's default method.

    Commands that only read must not import numpy. `statistics.quantiles` rounds differently from the figures in stored
    logs, and computes all 99 percentiles to give one.
    """
    rank, fraction = divmod((len(ordered) - 1) * percent / 100, 1)
    below = ordered[int(rank)]
    above = ordered[min(int(rank) + 1, len(ordered) - 1)]
    return below + (above - below) * fraction


def score(measurement: Measurement, goal: Goal, run: int = 0) -> float:
    """The goal's metric, turned so that more is better: a latency is inverted."""
    timed = measurement.runs[run]
    if goal.metric == "throughput":
        value = throughput(timed) / max(1, measurement.devices)
    elif goal.metric == "goodput":
        value = goodput(timed, goal.limits) / max(1, measurement.devices)
    else:
        seconds = latency(timed, goal.metric)
        value = 0 if seconds is None else 1 / max(seconds, _FLOOR)
    return max(value, _FLOOR)


def has_zero_score(measurement: Measurement, goal: Goal) -> bool:
    """Whether nothing counted towards the goal, in which case a ratio to this launch is meaningless."""
    return score(measurement, goal) <= _FLOOR


def kl_divergence(probe: Probe) -> float | None:
    """The mean KL divergence of the worst stratum, so that a sound one cannot hide a broken one."""
    strata = (probe.prefill_kl, probe.decode_kl, probe.long.kl if probe.long else ())
    return max((fmean(stratum) for stratum in strata if stratum), default=None)
