"""Whole campaigns with patches: small ones are carried and proved together, and the comparison still decides."""

import pytest

from arbor_cli.view.attempts import rejected_section
from arbor_schemas.analysis import patches
from tests.support.patches import Patch, PatchCampaign


def kept(campaign):
    return {task.finished.title for task in campaign.state.tasks if task.finished and task.key in campaign.handed_back}


@pytest.mark.parametrize("noise", [0.01, 0.08])
def test_a_small_patch_is_kept_beside_a_large_one(noise):
    assert kept(PatchCampaign([Patch("gemm", 1.5), Patch("attention", 1.06)], noise).run()) == {"gemm", "attention"}


@pytest.mark.parametrize("noise", [0.01, 0.08])
def test_a_small_patch_gets_a_comparison_with_more_pairs_on_a_noisier_host(noise):
    state = PatchCampaign([Patch("attention", 1.06)], noise).run(until=lambda state: state.comparisons).state
    assert state.tasks[0].key in state.nodes[state.comparisons[0].node].settings
    assert (state.comparisons[0].pairs > 3) == (noise > 0.05)


def test_several_very_small_patches_are_proved_together():
    campaign = PatchCampaign([Patch(name, 1.03) for name in ("gemm", "norm", "rope", "softmax")], 0.03).run()
    assert len(kept(campaign)) == 4
    assert len(campaign.state.keeps) == 1


def test_patches_that_win_only_in_their_gates_are_launched_and_not_handed_back():
    campaign = PatchCampaign([Patch(name, 1, claimed=1.05) for name in ("gemm", "norm")], 0.03).run()
    launched = {key for trial in campaign.state.trials for key in trial.settings}
    assert {task.key for task in campaign.state.tasks if task.passed} <= launched
    assert campaign.handed_back == {}
    assert "x in unpaired launches, drift included" in "\n".join(rejected_section(campaign.state))


def test_a_conflict_blames_neither_patch_and_the_one_left_out_is_written_again():
    campaign = PatchCampaign([Patch("gemm", 1.1), Patch("norm", 1.05, conflicts="gemm")], 0.01).run()
    state = campaign.state
    assert kept(campaign) == {"gemm"}
    assert not patches.loss(state, state.tasks[1])
    assert any(task.opened.retries == 1 for task in state.tasks)
    assert "fails together with patch 0-gemm" in patches.setback(state, state.tasks[1])


def test_a_patch_that_loses_in_launches_is_left_out_and_retried_with_the_reason():
    campaign = PatchCampaign([Patch("gemm", 1.1), Patch("norm", 0.8, claimed=1.05)], 0.01).run()
    assert kept(campaign) == {"gemm"}
    assert any(task.opened.retries == 1 for task in campaign.state.tasks)
    assert "launches measured 0.8" in patches.setback(campaign.state, campaign.state.tasks[1])


def test_without_a_model_tasks_go_to_different_hot_kernels():
    campaign = PatchCampaign([Patch("gemm", 1.1), Patch("norm", 1.05)], 0.01)
    first, second = campaign.run(until=lambda state: len(state.tasks) == 2).state.tasks
    assert "gemm" in first.opened.goal and "norm" in second.opened.goal


def test_a_patch_without_a_win_is_never_dropped_on_one_screen_or_in_silence():
    retried = 0
    for seed in range(4):
        campaign = PatchCampaign([Patch("gemm", 0.99, claimed=1.05, won=False)], 0.05, seed=seed).run()
        state = campaign.state
        task = state.tasks[0]
        assert sum(task.key in trial.settings for trial in state.trials) >= 2
        assert kept(campaign) or "task 0: " in "\n".join(rejected_section(state))
        if "no gain in its gates" in patches.setback(state, task):
            retried += any(other.opened.retries == 0 for other in state.tasks)
    assert retried


def test_a_campaign_for_patches_is_not_told_that_there_is_nothing_to_try():
    state = PatchCampaign([], 0.01).run(until=lambda state: state.offers).state
    assert state.offers[0].notes[0].startswith("Only specialists")
