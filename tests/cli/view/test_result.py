"""That the result and the progress lines leave no doubt about what a setting or a figure means."""

import pytest

from arbor_cli.view import attempts, points, progress, result, updates
from arbor_schemas import events as e
from arbor_schemas.lessons import Lesson
from arbor_schemas.spec import Goal
from arbor_schemas.views.campaign_json import campaign_json
from tests.support import script
from tests.support.sim import Campaign, typical_world
from tests.support.world import World

KEPT = {"--a": "1", "--b": "1"}


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ({"--a": "1", "--c": "1"}, "--c 1 (together with the kept --a 1)"),
        ({"--a": "1"}, "--a 1 alone (it is kept together with --b 1)"),
        (KEPT, "--a 1, --b 1 at first (it was measured again later, and kept)"),
        ({"--a": "2"}, "--a 2"),
    ],
)
def test_a_refusal_says_how_it_differs_from_what_was_kept(settings, line):
    campaign = Campaign(World({}))
    node = script.add_node(campaign, settings)
    script.launch(campaign, node, verdict="crashed")
    campaign.must("orchestrator", e.NodeClosed(node=node, outcome="crashed", reason="out of memory"))
    script.keep(campaign, KEPT)
    state = campaign.state.replace(lessons=(Lesson(key="--a", value="1", kind="crash", reason="outdated"),))
    assert list(attempts.rejected_section(state)) == ["Refused:", f"  {line}: out of memory"]


def test_a_goodput_of_nothing_is_named_and_stands_beside_the_throughput():
    campaign = Campaign(World({}, noise=0, options={"goal": Goal(metric="goodput", limits={"ttft_p95": 0.001})}))
    trial = script.launch(campaign, 0, "calibrate")
    state = campaign.state
    line = next(updates.trial_lines(state, state.trials[trial]))
    assert "goodput 0 tokens/s, throughput 100 tokens/s per device" in line
    assert points.launch_score(state.trials[trial], state.spec) == "goodput 0 tokens/s"


def test_a_steering_shows_in_the_progress_lines_the_status_the_result_and_the_json():
    campaign = Campaign(typical_world(), launches=10).run(until=lambda state: state.launches == 2)
    before = campaign.state
    campaign.must("operator", e.CampaignSteered(launches=2, bans=("--fused",)))
    words = "ban --fused; 2 more launches"
    assert updates.describe_changes(before, campaign.state) == [f"Steered: {words}"]
    assert f"Steered after 2m: {words}" in progress.overview(campaign.state, None)
    state = campaign.run().state
    assert f"Steered after 2m: {words}" in result.result_lines(state)
    [row] = campaign_json(state, None)["steerings"]
    assert (row["bans"], row["launches"]) == (["--fused"], 2)


def test_each_try_is_told_with_what_became_of_it():
    campaign = Campaign(typical_world()).run(until=lambda state: state.launches == 2)
    before = campaign.state
    campaign.must("operator", e.CampaignSteered(tries=({"--fused": "on"}, {"--graphs": "on"}, {"--batch": "8"})))
    needless = "You asked to try --batch 8: not launched, since your own command runs with it already"
    assert updates.describe_changes(before, campaign.state)[1:] == [needless]
    kept, crashed, last = (line for line in result.result_lines(campaign.run().state) if line.startswith("You asked"))
    assert (kept, last) == ("You asked to try --fused on: it is in the result", needless)
    assert "crashed" in crashed and "out of memory" in crashed
