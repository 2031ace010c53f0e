"""Figures from raw samples. Both voters, the reports and the audit compute them here."""

from collections.abc import Mapping
from statistics import fmean

from arbor_schemas.measurements import Measurement, Probe, Run, Sample
from arbor_schemas.spec import Goal, Latency

_FLOOR = 1e-6  # scores are compared by ratio, so none may be zero
_LONG_TOKEN = 4  # times the text of an average one


def completed(run: Run) -> list[Sample]:
    """A request that failed earns nothing, whatever arrived before the error."""
    return [sample for sample in run.samples if sample.error is None]


def completion(run: Run) -> float:
    return len(completed(run)) / len(run.samples) if run.samples else 0


def duration(run: Run) -> float:
    if not run.samples:
        return _FLOOR
    return max(_FLOOR, max(s.done for s in run.samples) - min(s.sent for s in run.samples))


def throughput(run: Run) -> float:
    """Output tokens a second."""
    return sum(sample.tokens for sample in completed(run)) / duration(run)


def goodput(run: Run, limits: Mapping[Latency, float]) -> float:
    """Output tokens a second, from the requests that each met every limit."""
    good = (s for s in completed(run) if all((timing(s, name) or 0) <= limit for name, limit in limits.items()))
    return sum(sample.tokens for sample in good) / duration(run)


def timing(sample: Sample, name: str) -> float | None:
    """One request's `ttft`, `tpot` or `e2e`. Tokens come from `usage`: a chunk may carry several."""
    first = sample.done if sample.first is None else sample.first
    if name.startswith("ttft"):
        return first - sample.sent
    if name.startswith("tpot"):
        return _tpot(sample, first) if sample.tokens > 1 else None
    return sample.done - sample.sent


def _tpot(sample: Sample, first: float) -> float:
    """Tokens that were held back to come with the first did not come any faster for it."""
    early = sample.tokens * sample.early / max(1, sample.chars)
    if early <= _LONG_TOKEN:
        return (sample.done - first) / (sample.tokens - 1)
    if early <= sample.tokens / 2:
        return (sample.done - first) / (sample.tokens - early)
    return (sample.done - sample.sent) / sample.tokens


def latency(run: Run, name: str) -> float | None:
    """Seconds, for a name such as `ttft_p95` or `tpot_mean`."""
    times = sorted(time for sample in completed(run) if (time := timing(sample, name)) is not None)
    if not times:
        return None
    statistic = name.partition("_")[2]
    if statistic == "mean":
        return fmean(times)
    index, part = divmod((len(times) - 1) * int(statistic[1:]) / 100, 1)
    low, high = times[int(index)], times[min(int(index) + 1, len(times) - 1)]
    return low + (high - low) * part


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


def scoreless(measurement: Measurement, goal: Goal) -> bool:
    """Nothing counted towards the goal, so no ratio to this launch means anything."""
    return score(measurement, goal) <= _FLOOR


def divergence(probe: Probe) -> float | None:
    """Mean KL of the worse phase, so that a sound prefill cannot hide a broken decode."""
    return max((fmean(phase) for phase in (probe.prefill_kl, probe.decode_kl) if phase), default=None)
