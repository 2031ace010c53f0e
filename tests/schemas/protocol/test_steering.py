"""What a steering does to the fold, and what no voter can do after one."""

import pytest

from arbor_schemas import events as e
from arbor_schemas.protocol.fold import replay
from arbor_schemas.spec import YEAR
from tests.support.script import add_node, approval, compare, keep, launch
from tests.support.sim import Campaign
from tests.support.world import World

MORE = e.CampaignSteered(launches=1)


@pytest.fixture
def campaign():
    return Campaign(World({"--a": ["0", "1"], "--b": ["0", "1"], "--c": ["0", "1"]}))


def test_steerings_add_up_and_leave_the_campaign_file_as_written(campaign):
    written = campaign.state.spec
    assert campaign.state.protocol == 1
    campaign.must("operator", e.CampaignSteered(seconds=60, max_kl=0.5), e.CampaignSteered(seconds=1, launches=2))
    state = replay("sim", campaign.entries).state
    assert (state.spec.budget.time, state.spec.budget.launches) == (written.budget.time + 61, 42)
    assert (state.spec.goal.accuracy.max_kl, state.protocol) == (0.5, 2)
    assert (state.started.spec, state.started.protocol) == (written, 1)
    assert state.steerings[-1].position == campaign.ledger.position


@pytest.mark.parametrize(("resumed", "charged"), [(True, 0), (False, 1000)])
def test_a_steering_neither_charges_an_interruption_nor_gives_time_back(campaign, resumed, charged):
    campaign.now += 1000
    campaign.must("operator", MORE, e.CampaignResumed() if resumed else e.StopRequested())
    assert campaign.state.elapsed == pytest.approx(charged, abs=1)


def test_only_the_operator_steers_and_within_bounds(campaign):
    assert campaign.say("orchestrator", MORE) == "the orchestrator may not say CampaignSteered"
    assert campaign.say("operator", e.CampaignSteered()) == "a steering must change something"
    assert campaign.say("operator", e.CampaignSteered(seconds=YEAR)) == "the time budget would be over a year"
    assert campaign.state.protocol == 1


def test_a_voter_that_missed_a_steering_can_neither_keep_nor_seal(campaign):
    missed = "its author has not honoured every steering"
    proposal = compare(campaign, add_node(campaign, {"--a": "1"}))
    campaign.must("orchestrator", proposal)
    campaign.must("operator", MORE)
    assert campaign.say("critic", approval(proposal)) == "the proposal is not open"

    again = proposal.model_copy(update={"proposal": 1})
    assert campaign.say("orchestrator", again) == missed
    assert campaign.say("orchestrator", e.ResultProposed(proposal=1, node=0, stop_reason="converged")) == missed
    honoured = again.model_copy(update={"steerings": 1})
    campaign.must("orchestrator", honoured)
    assert campaign.say("critic", approval(again)) == missed
    campaign.must("critic", approval(honoured))
    assert campaign.state.keeps


def test_a_ban_rolls_back_its_keep_and_reopens_the_later_ones_without_it(campaign):
    first, banned, later = (keep(campaign, {key: "1"}) for key in ("--a", "--b", "--c"))
    campaign.must("operator", e.CampaignSteered(bans=("--b",)))
    nodes = campaign.state.nodes
    assert (campaign.state.keeps, nodes[banned].outcome) == ((first,), "rolled_back")
    assert (nodes[later].outcome, nodes[later].settings) == ("open", {"--a": "1", "--c": "1"})


def test_what_is_banned_is_neither_launched_nor_kept(campaign):
    node = add_node(campaign, {"--a": "1"})
    proposal = compare(campaign, node).model_copy(update={"steerings": 1})
    order = e.TrialOrdered(trial=len(campaign.state.trials), node=node, purpose="screen", seed=0, seconds=1)
    campaign.must("orchestrator", order)
    campaign.must("operator", e.CampaignSteered(bans=("--a=1.0",)))
    assert campaign.say("profiler", e.WorkClaimed(work=f"trial/{order.trial}")) == "no such work for this role"
    assert campaign.say("orchestrator", order.model_copy(update={"trial": order.trial + 1})) == "banned"
    assert campaign.say("orchestrator", proposal) == "banned"


def test_a_verdict_changes_only_under_a_new_limit(campaign):
    cleared = e.TrialRejudged(
        trial=launch(campaign, add_node(campaign, {"--a": "1"}), verdict="harmful"), verdict="sound"
    )
    campaign.must("operator", MORE)
    assert campaign.say("critic", cleared) == "the accuracy limit has not changed"
    campaign.must("operator", e.CampaignSteered(max_kl=0.1))
    campaign.must("critic", cleared)
    assert campaign.state.trials[cleared.trial].verdict == "sound"
    assert campaign.say("critic", cleared) == "the verdict is the same"
