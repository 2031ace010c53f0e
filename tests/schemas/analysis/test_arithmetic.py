import math
import random
from statistics import fmean, stdev

import numpy as np
import pytest
from scipy import stats

from arbor_schemas import events as e
from arbor_schemas.analysis import evidence, metrics
from arbor_schemas.measurements import Measurement, Run, Sample
from arbor_schemas.settings import Condition, apply_change, difference, in_region
from arbor_schemas.spec import Goal
from tests.support.script import add_node, keep, launch
from tests.support.sim import Campaign
from tests.support.world import World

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
    assert metrics.success_rate(RUN) == pytest.approx(2 / 3)
    assert metrics.goodput(RUN, {"ttft_p95": 2}) == 1.1


def test_latencies():
    assert metrics.latency(RUN, "ttft_p50") == 2
    assert metrics.latency(RUN, "e2e_p90") == pytest.approx(4.7)
    assert metrics.latency(RUN, "tpot_mean") == pytest.approx(0.15)


@pytest.mark.parametrize("count", [1, 2, 17, 300])
@pytest.mark.parametrize("percent", [50, 90, 95, 99])
def test_percentiles_are_numpys(count, percent):
    rng = random.Random(count)
    seconds = [rng.lognormvariate(0, 1) for _ in range(count)]
    run = Run(concurrency=1, prompts="", samples=tuple(RUN.samples[0]._replace(done=done) for done in seconds))
    assert metrics.latency(run, f"e2e_p{percent}") == pytest.approx(np.percentile(seconds, percent), rel=1e-12)


def test_a_score_is_per_device_and_better_when_higher():
    measurement = Measurement(runs=(RUN,), devices=2)
    assert metrics.score(measurement, Goal()) == 1.1
    assert metrics.score(measurement, Goal(metric="ttft_mean")) == 0.5


def test_the_headline_is_students_interval_of_the_log_ratios():
    logs = [0.31, 0.22, 0.4, 0.27]
    gain = evidence.t_interval(logs, evidence.HEADLINE_TAIL)
    expected = stats.ttest_1samp(logs, 0).confidence_interval()
    assert (math.log(gain.low), math.log(gain.high)) == pytest.approx(tuple(expected))


class Readings:
    """A campaign whose launches get the log scores that the test gives them."""

    def __init__(self, *calibration):
        self.campaign = Campaign(World({}, noise=0), launches=200)
        for reading in calibration:
            self.launch(0, "calibrate", reading)

    @property
    def state(self):
        return self.campaign.state

    def launch(self, node, purpose, reading, **options):
        self.campaign.world.speed = lambda settings: math.exp(reading)
        launch(self.campaign, node, purpose, **options)

    def candidate(self, *screens):
        node = add_node(self.campaign, {"--n": str(len(self.state.nodes))})
        for reading in screens:
            self.launch(node, "screen", reading)
        return node

    def compare(self, node, new, old, method=2, pairs=None):
        number = len(self.state.comparisons)
        opened = {"comparison": number, "node": node, "pairs": pairs or len(new), "method": method}
        self.campaign.must("orchestrator", e.ComparisonOpened(purpose="confirm", **opened))
        for seed, (candidate, incumbent) in enumerate(zip(new, old, strict=True)):
            self.launch(node, "confirm", candidate, comparison=number, seed=seed)
            self.launch(self.state.baseline, "confirm", incumbent, comparison=number, seed=seed)
        return self.state.comparisons[number]


def logs_of(gain):
    return pytest.approx([math.log(gain.low), math.log(gain.ratio), math.log(gain.high)])


def t_interval(logs, deviation, degrees_of_freedom, tail):
    """For the mean of differences between launches, each of which has this deviation."""
    low, high = stats.t.interval(1 - 2 * tail, degrees_of_freedom, fmean(logs), deviation * math.sqrt(2 / len(logs)))
    return [low, fmean(logs), high]


def paired_t_interval(new, old, tail):
    low, high = stats.ttest_rel(new, old).confidence_interval(1 - 2 * tail)
    return [low, fmean(new) - fmean(old), high]


NEW = [0.31, 0.22, 0.4, 0.27, 0.35, 0.29, 0.33]
OLD = [0.01, -0.02, 0.02, 0, -0.01, 0.03, 0.01]


@pytest.mark.parametrize("pairs", [2, 3, 6])
def test_a_few_pairs_give_students_interval_for_two_samples(pairs):
    readings = Readings()
    new, old = NEW[:pairs], OLD[:pairs]
    comparison = readings.compare(readings.candidate(), new, old)
    student = stats.ttest_ind(new, old)
    for judge, tail in (evidence.headline_gain, 0.025), (evidence.confirmation_gain, evidence.FALSE_KEEP_ALPHA / 2):
        low, high = student.confidence_interval(1 - 2 * tail)
        assert logs_of(judge(readings.state, comparison)) == [low, fmean(new) - fmean(old), high]


def test_many_pairs_give_students_paired_interval():
    readings = Readings()
    comparison = readings.compare(readings.candidate(), NEW, OLD)
    assert logs_of(evidence.headline_gain(readings.state, comparison)) == paired_t_interval(NEW, OLD, 0.025)


def test_one_pair_takes_its_noise_from_all_launches_of_its_arms_and_its_ratio_from_none_of_the_others():
    readings = Readings(*OLD[1:3])
    comparison = readings.compare(readings.candidate(*NEW[1:3]), NEW[:1], OLD[:1])
    low, high = stats.ttest_ind(NEW[:3], OLD[:3]).confidence_interval()
    half = (high - low) / 2 * math.sqrt(3)  # of one pair, where scipy has three
    assert logs_of(evidence.headline_gain(readings.state, comparison)) == [0.3 - half, 0.3, 0.3 + half]


def test_arms_with_unequal_numbers_of_launches_have_satterthwaites_degrees_of_freedom():
    readings = Readings(*OLD[1:4])
    comparison = readings.compare(readings.candidate(NEW[1]), NEW[:1], OLD[:1])
    # Scaled so that the variance of each arm's mean is the mean variance of one launch.
    deviation = math.sqrt((stats.tvar(NEW[:2]) + stats.tvar(OLD[:4])) / 2)
    new, old = (stats.zscore(arm, ddof=1) * deviation * math.sqrt(len(arm)) for arm in (NEW[:2], OLD[:4]))
    low, high = stats.ttest_ind(new, old, equal_var=False).confidence_interval()
    half = (high - low) / 2
    assert logs_of(evidence.headline_gain(readings.state, comparison)) == [0.3 - half, 0.3, 0.3 + half]


def test_launches_that_agree_exactly_still_leave_a_margin():
    readings = Readings(0, 0)
    comparison = readings.compare(readings.candidate(0.3, 0.3), [0.3], [0])
    assert logs_of(evidence.headline_gain(readings.state, comparison)) == t_interval(
        [0.3], evidence.MIN_STANDARD_DEVIATION, 4, 0.025
    )


def test_one_pair_shows_nothing_if_no_launch_was_ever_repeated():
    readings = Readings()
    comparison = readings.compare(readings.candidate(), [2], [0])
    assert evidence.headline_gain(readings.state, comparison) is None
    assert evidence.confirmation_gain(readings.state, comparison) is None


def test_pairs_beyond_the_planned_number_do_not_move_the_ratio():
    readings = Readings()
    comparison = readings.compare(readings.candidate(), NEW[:3], OLD[:3], pairs=1)
    assert math.log(evidence.headline_gain(readings.state, comparison).ratio) == pytest.approx(0.3)


def test_failed_confirmations_share_one_error_budget_and_a_keep_spends_none():
    readings = Readings()
    risks = []
    first = evidence.alpha_spending(readings.state)
    keep(readings.campaign, {"--kept": "1"})
    assert evidence.alpha_spending(readings.state) == first
    for _ in range(50):
        comparison = readings.compare(readings.candidate(), [], [], pairs=1)
        readings.campaign.must("orchestrator", e.NodeClosed(node=comparison.node, outcome="reverted", reason="x"))
        risks.append(evidence.alpha_spending(readings.state, comparison))
    assert risks[0] == first and 0.98 * evidence.FALSE_KEEP_ALPHA < sum(risks) <= evidence.FALSE_KEEP_ALPHA


@pytest.mark.parametrize("attempt", [1, 2])
@pytest.mark.parametrize(
    "pairs, analysed, share", [(2, 2, 0.3), (3, 3, 0.25), (5, 4, 0.15), (8, 6, 0.15), (9, 9, 0.1), (14, 14, 0.05)]
)
def test_method_1_confirms_at_its_latest_interim_analysis_with_its_share_of_alpha(pairs, analysed, share, attempt):
    readings = Readings()
    new, old = (2 * NEW)[:pairs], (2 * OLD)[:pairs]
    if attempt == 2:
        readings.compare(readings.candidate(), [], [], method=1, pairs=2)
    comparison = readings.compare(readings.candidate(0.9), new, old, method=1)
    logs = [candidate - incumbent for candidate, incumbent in zip(new, old, strict=True)]
    tail = {1: 0.05 / 2, 2: 0.05 / 6}[attempt] * share
    expected = t_interval(logs[:analysed], stdev(logs) / math.sqrt(2), pairs - 1, tail)
    assert logs_of(evidence.confirmation_gain(readings.state, comparison)) == expected


def test_method_1_pools_the_calibration_into_a_confirmation_and_not_into_the_headline():
    readings = Readings(0.05, -0.05)
    comparison = readings.compare(readings.candidate(0.9), NEW[:2], OLD[:2], method=1)
    logs = [0.3, 0.24]
    pooled = math.sqrt((stdev([0.05, -0.05]) ** 2 + stdev(logs) ** 2 / 2) / 2)
    assert logs_of(evidence.confirmation_gain(readings.state, comparison)) == t_interval(logs, pooled, 2, 0.025 * 0.3)
    assert logs_of(evidence.headline_gain(readings.state, comparison)) == paired_t_interval(NEW[:2], OLD[:2], 0.025)


def test_method_1_needs_two_pairs_and_is_what_a_stored_comparison_means():
    readings = Readings(0.05, -0.05)
    comparison = readings.compare(readings.candidate(0.9), NEW[:1], OLD[:1], method=1)
    assert evidence.confirmation_gain(readings.state, comparison) is None
    assert evidence.headline_gain(readings.state, comparison) is None
    assert e.ComparisonOpened(comparison=0, purpose="confirm", node=1, pairs=2).method == 1


def test_a_region_is_a_conjunction_and_compares_numbers_as_numbers():
    region = (Condition(key="--n", operator=">=", value="16"), Condition(key="--fa", operator="!=", value="on"))
    assert in_region(region, {"--n": "128"})
    assert not any(in_region(region, s) for s in ({"--n": "9"}, {"--n": "auto"}, {"--n": "16", "--fa": "on"}))
    assert not in_region((), {})


def test_a_difference_applied_gives_the_new_settings():
    old, new = {"--a": "1", "--b": True}, {"--a": "2", "--c": False}
    assert apply_change(old, difference(old, new)) == new


def test_the_constants_that_stored_comparisons_rest_on_are_unchanged():
    assert (evidence.HEADLINE_TAIL, evidence.FALSE_KEEP_ALPHA, evidence.MIN_STANDARD_DEVIATION) == (0.025, 0.1, 0.002)
