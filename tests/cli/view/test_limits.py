"""What the terminal, the JSON and the report say of limits and capacity."""

import re

import pytest

from arbor_cli.report import curves
from arbor_cli.report.facts import Facts
from arbor_cli.view import headline, result, updates
from arbor_schemas.measurements import DatasetFit, Measurement
from arbor_schemas.views import points, summary
from arbor_schemas.views.campaign_json import campaign_json
from tests.cli.report.test_report import section_text
from tests.services.critic.guardrails.test_limits import trading
from tests.simulation.test_capacity import world
from tests.support import load_points
from tests.support.sim import simulate
from tests.support.world import World, with_fields

RATIO = re.compile(r"\d\.\d\dx")


@pytest.fixture(scope="module")
def capacity():
    return simulate(world(0.03, noise=0), launches=14)


def test_a_capacity_is_stated_with_its_load_its_throughput_and_the_limit_that_binds(capacity):
    found = campaign_json(capacity.state, None)
    before, after = found["before"], found["after"]
    assert (before["load"], after["load"], found["limits_met"]) == (64, 112, True)
    assert after["throughput"] == pytest.approx(112 * 16 / (17 * load_points.true_tpot(112, 1.5)))
    assert after in found["curve"]["after"] and not found["curve"]["after"][-1]["limits_met"]
    figures = f"112 requests at once and {after['throughput']:,.0f} tokens/s per device, from 64 and"
    for shown in "\n".join(result.result_lines(capacity.state)), section_text(capacity):
        assert f"Capacity: {figures} {before['throughput']:,.0f}, within TPOT p95 30 ms." in shown
        assert "What binds is TPOT p95: at 115 requests at once" in shown
    assert "capacity 64 requests at once" in next(updates.trial_lines(capacity.state, capacity.state.trials[0]))


def test_the_report_draws_both_curves_and_the_limit(capacity):
    facts = Facts(capacity.state)
    before, after, limit = curves.latency_against_load(facts, "tpot_p95")["data"]
    assert before["y"] == pytest.approx([1000 * load_points.true_tpot(load) for load in before["x"]])
    assert after["y"] == pytest.approx([1000 * load_points.true_tpot(load, 1.5) for load in after["x"]])
    assert limit["y"] == [30, 30] and len(curves.throughput_against_user_speed(facts)["data"]) == 2


@pytest.mark.parametrize(("held", "stated"), [((64, 70), 64), ((70, 60, 64), 64), ((64, None, None), None)])
def test_the_stated_capacity_is_the_low_middle_of_loads_that_held(capacity, held, stated):
    runs = [load_points.point(load, 0.02) if load else load_points.point(1, 0.04) for load in held]
    point = points.performance([Measurement(runs=(run,)) for run in runs], capacity.state.spec).point
    assert (point["load"] if point["limits_met"] else None) == stated


def test_no_ratio_is_given_to_an_original_without_capacity():
    campaign = simulate(world(0.008), launches=14)
    state = campaign.state
    found = campaign_json(state, None)
    assert (found["gain"], found["effects"], found["limits_met"]) == (None, [], True)
    assert not found["before"]["limits_met"] and not any(row["ratio"] for row in summary.node_rows(state))
    lines = [line for line in result.result_lines(state) if "--colour" not in line]
    for shown in "\n".join(lines), section_text(campaign):
        assert "meets the limits, which the original misses at every load" in shown and not RATIO.search(shown)
    assert not RATIO.search(headline.short_outcome(state))


def test_limits_that_neither_command_meets_come_before_the_gain():
    campaign = simulate(trading(0.06, 0.055), 14)
    assert campaign_json(campaign.state, None)["limits_met"] is False
    assert headline.short_outcome(campaign.state).startswith("limits missed; 1.")
    for shown in "\n".join(result.result_lines(campaign.state)), section_text(campaign):
        assert shown.index("Neither command meets the limits") < shown.index("Gain")


def test_rows_that_were_not_sent_are_mentioned():
    fitted = with_fields(dataset_fit=DatasetFit(rows=40, left_out=3, shortened=1))
    campaign = simulate(World({"--batch": ["1", "8"]}, fault=lambda *_: fitted), 8)
    assert campaign_json(campaign.state, None)["dataset_fit"] == {"rows": 40, "left_out": 3, "shortened": 1}
    for shown in "\n".join(result.result_lines(campaign.state)), section_text(campaign):
        assert "Of the 40 rows of workload.dataset, 3 were left out and 1 lost its last turns" in shown
