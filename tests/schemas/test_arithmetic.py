import math

import pytest
from scipy import stats

from arbor_schemas import evidence, metrics
from arbor_schemas.measurements import Measurement, Run, Sample
from arbor_schemas.settings import Condition, apply, difference, inside
from arbor_schemas.spec import Goal

RUN = Run(
    concurrency=2,
    prompts="",
    samples=(
        Sample(sent=0, first=1, done=2, asked=11, tokens=11, chars=40, prompt_tokens=8),
        Sample(sent=0, first=3, done=5, asked=11, tokens=11, chars=40, prompt_tokens=8),
        Sample(sent=2, first=2.1, done=10, asked=11, tokens=9, chars=30, prompt_tokens=8, error="reset"),
    ),
)


def test_a_failed_request_takes_time_and_earns_nothing():
    assert metrics.throughput(RUN) == 2.2
    assert metrics.completion(RUN) == pytest.approx(2 / 3)
    assert metrics.goodput(RUN, {"ttft_p95": 2}) == 1.1


def test_latencies():
    assert metrics.latency(RUN, "ttft_p50") == 2
    assert metrics.latency(RUN, "e2e_p90") == pytest.approx(4.7)
    assert metrics.latency(RUN, "tpot_mean") == pytest.approx(0.15)


def test_a_score_is_per_device_and_better_when_higher():
    measurement = Measurement(runs=(RUN,), devices=2)
    assert metrics.score(measurement, Goal()) == 1.1
    assert metrics.score(measurement, Goal(metric="ttft_mean")) == 0.5


def test_the_headline_is_students_interval_of_the_log_ratios():
    logs = [0.31, 0.22, 0.4, 0.27]
    gain, expected = evidence.interval(logs, evidence.HEADLINE), stats.ttest_1samp(logs, 0).confidence_interval()
    assert (math.log(gain.low), math.log(gain.high)) == pytest.approx(tuple(expected))


def test_all_looks_at_all_candidates_share_one_error_budget():
    total = sum(evidence.chance(attempt, look) for attempt in range(1, 500) for look in evidence.LOOKS)
    assert 0.049 < total <= evidence.FALSE_KEEPS


def test_a_region_is_a_conjunction_and_compares_numbers_as_numbers():
    region = (Condition(key="--n", operator=">=", value="16"), Condition(key="--fa", operator="!=", value="on"))
    assert inside(region, {"--n": "128"})
    assert not any(inside(region, s) for s in ({"--n": "9"}, {"--n": "auto"}, {"--n": "16", "--fa": "on"}))
    assert not inside((), {})


def test_a_difference_applied_gives_the_new_settings():
    old, new = {"--a": "1", "--b": True}, {"--a": "2", "--c": False}
    assert apply(old, difference(old, new)) == new
