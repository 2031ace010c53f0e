"""A run with more samples than an event holds."""

import random
from typing import get_args

import pytest

from arbor_critic.guardrails import server
from arbor_profiler import jobs
from arbor_schemas.analysis import large_runs, metrics
from arbor_schemas.measurements import Measurement, Run, Sample
from arbor_schemas.spec import Goal, Latency

GOAL = Goal(metric="goodput", limits={"ttft_p95": 0.5})


def measurement_of(requests):
    rng = random.Random(1)
    samples = []
    for number in range(requests):
        first = number + rng.random()
        error = "HTTP 500: late" if number == requests - 2 else None
        samples.append(Sample(number, first, first + rng.random(), 64, rng.randint(2, 64), 256, 1024, 16, error))
    sweep = Run(concurrency=1, prompts="b", samples=tuple(samples[:8]))
    return Measurement(runs=(Run(concurrency=8, prompts="a", samples=tuple(samples)), sweep))


def figures(measurement):
    run = measurement.runs[0]
    latencies = [metrics.latency(run, name) for name in get_args(Latency)]
    counts = run.requests, metrics.success_rate(run), metrics.prompt_tokens(run), metrics.cached_tokens(run)
    failures = list(server.failed_requests(None, None, measurement))
    return latencies, counts, failures, metrics.throughput(run), metrics.score(measurement, GOAL)


async def test_a_large_run_fits_in_an_event_with_exactly_its_figures(bench):
    full = measurement_of(6000)
    abridged = jobs.fit_in_event(await jobs.store_large_runs(full, GOAL, bench))
    stored = Measurement.model_validate_json(abridged.model_dump_json())
    assert figures(stored) == figures(full) and stored.runs[1] == full.runs[1]
    run = stored.runs[0]
    assert large_runs.find_mismatch(run, bench.data[run.totals.artifact], GOAL.limits) is None
    other_limits = {"ttft_p95": 0.8}
    assert metrics.goodput(run, other_limits) == pytest.approx(metrics.goodput(full.runs[0], other_limits), rel=0.1)


async def test_a_small_run_stays_whole(bench):
    small = measurement_of(2000)
    assert await jobs.store_large_runs(small, GOAL, bench) == small and not bench.data
