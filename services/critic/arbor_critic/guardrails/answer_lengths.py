"""Whether answers of another length could explain a gain, where the model decides when an answer ends.

`same_work.py` blames a change only for a gap beyond chance. Here chance is no excuse: a figure that moves with the
length of the answers shows a false gain, whyever they were shorter.
"""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, geometric_mean

from arbor_schemas.analysis import loads, metrics
from arbor_schemas.analysis.evidence import Pair
from arbor_schemas.events import Gain
from arbor_schemas.measurements import Measurement, Run
from arbor_schemas.spec import Goal, Latency

_MAX_ELASTICITY = 10  # the slope between two close load points is mostly noise


def explained_gain(
    goal: Goal, pairs: Sequence[Pair], gain: Gain, names: tuple[str, str] = ("its", "the original's")
) -> str | None:
    """Why a gain that the interval shows is not proved. A loss is the other arm's gain, and is judged as that."""
    launches = _launches(pairs)
    if not launches:
        return None
    if gain.low > 1:
        subject, proved = names[0], gain.low
    elif gain.high < 1:
        subject, proved = names[1], 1 / gain.high
        launches = [(old, new) for new, old in launches]
    else:
        return None
    explained = geometric_mean(_gain_from_lengths(goal, new, old) for new, old in launches)
    if proved > explained:
        return None
    return f"the lengths of {subject} answers could alone give {explained:.3f}x, and only {proved:.3f}x is proved"


def explained_limits(goal: Goal, pairs: Sequence[Pair]) -> Iterator[str]:
    """The limits that the candidate meets only with shorter answers. In other goals, limits are part of the score."""
    runs = [(new.runs[0], old.runs[0]) for new, old in _launches(pairs)]
    if not runs or goal.chooses_loads or goal.metric == "goodput":
        return
    for name, limit in _end_to_end_limits(goal).items():
        seconds = fmean(metrics.latency(new, name) or 0 for new, _ in runs)
        before = fmean(metrics.latency(old, name) or 0 for _, old in runs)
        ratio = geometric_mean(_length_ratio(new, old, name) for new, old in runs)
        if seconds <= limit and seconds / ratio > max(limit, before):
            yield f"it meets the limit on {name} only with answers {ratio:.2f} times as long as the original's"


def _launches(pairs: Sequence[Pair]) -> list[tuple[Measurement, Measurement]]:
    """Empty where every answer has the length that was asked for."""
    launches = [(new.measurement, old.measurement) for new, old in pairs if new.measurement and old.measurement]
    natural_ends = any(run.natural_ends for pair in launches for launch in pair for run in launch.all_runs)
    return launches if natural_ends else []


def _gain_from_lengths(goal: Goal, new: Measurement, old: Measurement) -> float:
    """The ratio of scores that two servers of the same speed could show with these answers."""
    if goal.metric == "frontier":
        points = zip(new.curve, old.curve, strict=False)
        return geometric_mean(_gain_at_load(ours, theirs) for ours, theirs in points)
    ours, theirs = new.runs[0], old.runs[0]
    if goal.metric.startswith("e2e"):
        return 1 / _length_ratio(ours, theirs, goal.metric)
    ratio = _length_ratio(ours, theirs)
    if goal.metric.startswith("ttft"):  # a request may wait for earlier answers to end
        return 1 / ratio
    if goal.metric.startswith("tpot"):  # at a rate, shorter answers make smaller batches
        return 1 if theirs.concurrency else 1 / ratio
    if goal.metric == "capacity" and (name := _binding_limit(goal, old)):
        return math.pow(_length_ratio(ours, theirs, name), -_elasticity(old, name))
    # Longer answers are more tokens for each prefill. At a given rate, they are simply more tokens.
    has_given_rate = not theirs.concurrency and not theirs.steady
    more_tokens = ratio if has_given_rate else math.pow(ratio, _waiting_share(theirs))
    return more_tokens * (_gain_within_limits(goal, ours, ratio) if goal.metric == "goodput" else 1)


def _gain_at_load(new: Run, old: Run) -> float:
    """Longer answers are more tokens for each prefill. At a rate, shorter ones make smaller batches."""
    ratio = _length_ratio(new, old)
    return 1 / ratio if ratio < 1 and not old.concurrency else math.pow(ratio, _waiting_share(old))


def _gain_within_limits(goal: Goal, run: Run, ratio: float) -> float:
    """The goodput, over what it would be if each request took as much longer as its answer is shorter."""
    scaled = {name: limit * ratio for name, limit in _end_to_end_limits(goal).items()}
    return max(1, metrics.good_tokens(run, goal.limits)) / max(1, metrics.good_tokens(run, goal.limits | scaled))


def _end_to_end_limits(goal: Goal) -> dict[Latency, float]:
    return {name: limit for name, limit in goal.limits.items() if name.startswith("e2e")}


def _binding_limit(goal: Goal, launch: Measurement) -> Latency | None:
    """An end-to-end limit that ends its capacity."""
    failing = loads.bracket(launch.all_runs, goal.limits).failing
    limits = _end_to_end_limits(goal).items()
    return next((name for name, limit in limits if failing and (metrics.latency(failing, name) or 0) > limit), None)


def _elasticity(launch: Measurement, name: Latency) -> float:
    """The percent of throughput that one percent more latency buys along its curve; at least 1."""
    low, high = launch.curve[0], launch.curve[-1]
    fast, slow = metrics.latency(low, name), metrics.latency(high, name)
    least, most = metrics.throughput(low), metrics.throughput(high)
    if not (fast and slow and slow > fast and most > least > 0):
        return 1
    return min(_MAX_ELASTICITY, max(1, math.log(most / least) / math.log(slow / fast)))


def _waiting_share(run: Run) -> float:
    """Of the requests' time, the share before their first tokens."""
    return min(1, (metrics.latency(run, "ttft_mean") or 0) / (metrics.latency(run, "e2e_mean") or 1))


def _length_ratio(new: Run, old: Run, latency: str = "e2e_mean") -> float:
    """By the latency's own statistic: the longest answers make a p95."""
    return _length(new, latency) / _length(old, latency)


def _length(run: Run, latency: str) -> float:
    lengths = sorted(max(1, sample.tokens) for sample in metrics.completed_requests(run)) or [1]
    return metrics.statistic(lengths, latency)
