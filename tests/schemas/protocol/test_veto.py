"""The veto table: neither voter decides alone."""

import pytest

from arbor_schemas import events as e
from tests.support.script import add_node, approval, compare, keep, launch, motion
from tests.support.sim import Campaign
from tests.support.world import World


@pytest.fixture
def campaign():
    return Campaign(World({}), launches=99)


@pytest.fixture
def proposal(campaign):
    return compare(campaign, add_node(campaign, {"--a": "1"}))


def outcomes(campaign):
    return [node.outcome for node in campaign.state.nodes[1:]]


def test_a_keep_needs_both_votes_on_the_same_evidence(campaign, proposal):
    assert campaign.say("critic", approval(proposal)) == "no such proposal"
    campaign.must("orchestrator", proposal)
    assert campaign.state.baseline == 0
    assert campaign.say("critic", e.ProposalApproved(proposal=0, trials=(0, 1))) == "approves other evidence"
    campaign.must("critic", approval(proposal))
    assert (campaign.state.baseline, campaign.state.epoch, outcomes(campaign)) == (1, 1, ["kept"])


def test_the_orchestrator_cannot_pick_its_trials_or_its_comparison(campaign, proposal):
    picked = proposal.model_copy(update={"trials": proposal.trials[:2]})
    assert campaign.say("orchestrator", picked) == "must cite every trial that stands"
    again = e.ComparisonOpened(comparison=1, purpose="confirm", node=1, pairs=2)
    assert campaign.say("orchestrator", again) == "already compared"


def test_a_whole_path_is_one_keep_and_other_branches_end(campaign):
    first = add_node(campaign, {"--a": "1"})
    add_node(campaign, {"--c": "1"})
    proposal = compare(campaign, add_node(campaign, {"--b": "1"}, parent=first))
    campaign.must("orchestrator", proposal)
    campaign.must("critic", approval(proposal))
    assert outcomes(campaign) == ["kept", "reverted", "kept"]


def test_a_refusal_needs_evidence_and_ends_the_comparison(campaign, proposal):
    campaign.must("orchestrator", proposal)
    assert campaign.say("critic", e.ProposalRefused(proposal=0, evidence=(), reason="no")) == "a refusal needs evidence"
    campaign.must("critic", e.ProposalRefused(proposal=0, evidence=(0,), reason="no"))
    assert campaign.say("orchestrator", proposal.model_copy(update={"proposal": 1})) == "the comparison is over"


def test_retests_are_bounded(campaign):
    proposal = compare(campaign, add_node(campaign, {"--a": "1"}), pairs=4)
    reasons = []
    for number in range(3):
        campaign.must(
            "orchestrator", proposal.model_copy(update={"proposal": number, "trials": proposal.trials[number:]})
        )
        reasons.append(
            campaign.say("critic", e.ProposalRefused(proposal=number, evidence=(number,), reason="?", retest=True))
        )
    assert reasons == [None, None, "no re-tests left"]


def test_an_open_motion_blocks_keeps_and_the_close(campaign, proposal):
    campaign.must("orchestrator", proposal)
    campaign.must("critic", motion(campaign, 0, forbid={"--a": "1"}))
    assert campaign.say("critic", approval(proposal)) == "the proposal is not open"
    assert campaign.say("orchestrator", proposal.model_copy(update={"proposal": 1})) == "a motion is open"
    assert campaign.say("orchestrator", e.ResultProposed(proposal=1, node=0, stop_reason="time")) == "a motion is open"


def test_a_region_binds_once_accepted_and_until_lifted(campaign, proposal):
    order = e.TrialOrdered(trial=4, node=1, purpose="screen", seed=0, seconds=9)
    assert campaign.say("critic", motion(campaign, 1, forbid={"--a": "1"})) == "the evidence concerns something else"
    campaign.must("critic", motion(campaign, 0, forbid={"--a": "1"}))
    assert not campaign.state.forbidding_motion({"--a": "1"})
    campaign.must("orchestrator", e.MotionAccepted(motion=0))
    assert campaign.say("orchestrator", order) == "inside a forbidden region"
    campaign.must("critic", e.MotionWithdrawn(motion=0, reason="mended"))
    campaign.must("orchestrator", order)


def test_a_disputed_motion_lapses_only_on_a_clean_reproduction(campaign, proposal):
    campaign.must("critic", motion(campaign, 0, forbid={"--a": "1"}))
    campaign.must("orchestrator", e.MotionDisputed(motion=0, reason="?"))
    assert campaign.say("orchestrator", e.MotionDisputed(motion=0, reason="?")) == "a motion can be disputed once"
    launch(campaign, 1, "reproduce", "faulty", motion=0)
    assert campaign.state.motions[0].status == "disputed"
    launch(campaign, 1, "reproduce", motion=0)
    assert campaign.state.motions[0].status == "lapsed"
    assert campaign.say("critic", motion(campaign, 2, forbid={"--a": "1"})) == "a lapsed motion needs newer evidence"
    campaign.must("critic", motion(campaign, launch(campaign, 1, verdict="crashed"), forbid={"--a": "1"}))


def test_a_fault_that_was_reproduced_is_not_tried_again(campaign, proposal):
    campaign.must("critic", motion(campaign, 0, forbid={"--a": "1"}))
    campaign.must("orchestrator", e.MotionDisputed(motion=0, reason="?"))
    launch(campaign, 1, "reproduce", "crashed", motion=0)
    again = e.TrialOrdered(trial=5, node=1, purpose="reproduce", motion=0, seed=0, seconds=9)
    assert campaign.say("orchestrator", again) == "already reproduced"


def test_rolling_back_b_returns_to_a_and_reopens_c(campaign):
    a, b, c = (keep(campaign, {name: "1"}) for name in ("--a", "--b", "--c"))
    campaign.must("critic", motion(campaign, launch(campaign, c, verdict="crashed"), rollback=b))
    assert campaign.state.baseline == c
    campaign.must("orchestrator", e.MotionAccepted(motion=0))
    assert (campaign.state.baseline, campaign.state.epoch) == (a, 4)
    assert outcomes(campaign) == ["kept", "rolled_back", "open"]
    assert campaign.state.nodes[c].settings == {"--a": "1", "--c": "1"}


def test_a_changed_command_is_handed_back_only_with_a_final_comparison(campaign):
    node = keep(campaign, {"--a": "1"})
    result = e.ResultProposed(proposal=1, node=node, stop_reason="time")
    assert campaign.say("orchestrator", result) == "a gain needs a final comparison"
