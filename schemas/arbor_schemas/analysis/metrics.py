"""Throughput, latency and the like, from raw samples. Both voters, the reports and the audit compute them here."""

from collections.abc import Mapping, Sequence
from statistics import fmean, geometric_mean, median

from arbor_schemas.measurements import Measurement, Run, Sample
from arbor_schemas.probes import Probe
from arbor_schemas.spec import Goal, Latency

_FLOOR = 1e-6  # scores are compared by ratio, so none may be zero
_MAX_TOKEN_LENGTH = 4  # in average tokens; a first chunk with more text than this held several tokens
_MAX_QUEUE_GROWTH = 0.05  # seconds of latency for each second; a server that is offered 5% too much shows this
_MIN_LATENCY_RISE = 1.25  # times; less than this over a whole run is chance
_MAX_STRAIN = 1000
_MISSED_LIMITS_FACTOR = 0.5  # on a capacity score, so that meeting the limits is a gain over nearly meeting them


def completed_requests(run: Run) -> list[Sample]:
    """A request that failed earns nothing, whatever arrived before the error. Of a large run, only a selection."""
    return [sample for sample in run.samples if sample.error is None]


def first_error(*runs: Run) -> str | None:
    return next((sample.error for run in runs for sample in run.samples if sample.error), None)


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
    """Output tokens a second. A steady run has no first or last moment, so it goes by Little's law, or by its rate."""
    if not run.steady:
        return output_tokens(run) / duration(run)
    if run.concurrency:
        return run.concurrency * user_speed(run)
    return (run.rate or 0) * output_tokens(run) / max(1, run.requests)


def user_speed(run: Run) -> float:
    """Output tokens a second that one user gets, the wait for the first included."""
    return output_tokens(run) / max(_FLOOR, request_seconds(run))


def request_seconds(run: Run) -> float:
    """The durations of all the requests, added up. Of a large run that is not steady, this is an estimate."""
    if run.totals and run.totals.request_seconds is not None:
        return run.totals.request_seconds
    sampled = sum(sample.done - sample.sent for sample in run.samples)
    return sampled * run.requests / max(1, len(run.samples))


def mean_request_seconds(run: Run) -> float:
    return request_seconds(run) / max(1, run.requests)


def queue_growth(run: Run) -> float:
    """The seconds that a typical request takes longer, for each second of a run at a rate. 0 if it does not."""
    if run.totals and run.totals.queue_growth is not None:
        return run.totals.queue_growth
    samples = sorted(completed_requests(run), key=lambda sample: sample.sent)
    third = len(samples) // 3
    if run.concurrency or not third:
        return 0
    early, late = samples[:third], samples[-third:]
    tokens = fmean(sample.tokens for sample in samples)
    before, after = _typical_seconds(early, tokens), _typical_seconds(late, tokens)
    elapsed = median(sample.sent for sample in late) - median(sample.sent for sample in early)
    return (after - before) / max(_FLOOR, elapsed) if after > _MIN_LATENCY_RISE * before else 0


def _typical_seconds(samples: Sequence[Sample], tokens: float) -> float:
    """For an answer of this many tokens, so that a few long answers do not look like a queue."""
    ttft = median(request_latency(sample, "ttft") or 0 for sample in samples)
    tpot = median(request_latency(sample, "tpot") or 0 for sample in samples)
    return ttft + tpot * (tokens - 1)


def strain(run: Run, limits: Mapping[Latency, float]) -> float:
    """The largest ratio of a latency to its limit. It is over 1 too if a request failed, or the queue kept growing."""
    if completed_count(run) < run.requests or not run.requests:
        return _MAX_STRAIN
    ratios = [(latency(run, name) or 0) / limit for name, limit in limits.items()]
    growth = queue_growth(run) / _MAX_QUEUE_GROWTH
    return min(_MAX_STRAIN, max([*ratios, growth if growth > 1 else 0]))


def limits_hold(run: Run, limits: Mapping[Latency, float]) -> bool:
    return strain(run, limits) <= 1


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
    return statistic(seconds, name) if seconds else None


def statistic(ordered: Sequence[float], name: str) -> float:
    """The mean or the percentile that a name such as `ttft_p95` asks for."""
    percent = percent_of(name)
    return fmean(ordered) if percent is None else _percentile(ordered, percent)


def percent_of(name: str) -> int | None:
    """95 for `ttft_p95`, and None for `ttft_mean`."""
    suffix = name.partition("_")[2]
    return None if suffix == "mean" else int(suffix.removeprefix("p"))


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
    elif goal.metric == "capacity":
        value = _capacity_score(timed, goal.limits) / max(1, measurement.devices)
    elif goal.metric == "frontier":
        value = geometric_mean(point_score(point, measurement.devices) for point in measurement.all_runs)
    else:
        seconds = latency(timed, goal.metric)
        value = 0 if seconds is None else 1 / max(seconds, _FLOOR)
    return max(value, _FLOOR)


def _capacity_score(run: Run, limits: Mapping[Latency, float]) -> float:
    """A server that misses the limits at every load still gets a score, which rises as it comes closer to them."""
    if limits_hold(run, limits):
        return throughput(run)
    return _MISSED_LIMITS_FACTOR * throughput(run) / strain(run, limits)


def point_score(run: Run, devices: int) -> float:
    """A frontier's score at one load. At a rate every server has the same throughput, so the users' speed decides."""
    value = throughput(run) if run.concurrency else user_speed(run)
    return max(_FLOOR, value / max(1, devices))


def has_zero_score(measurement: Measurement, goal: Goal) -> bool:
    """Whether nothing counted towards the goal, in which case a ratio to this launch is meaningless."""
    return score(measurement, goal) <= _FLOOR


def kl_divergence(probe: Probe) -> float | None:
    """The mean KL divergence of the worst stratum, so that a sound one cannot hide a broken one."""
    strata = (probe.prefill_kl, probe.decode_kl, probe.long.kl if probe.long else ())
    return max((fmean(stratum) for stratum in strata if stratum), default=None)
