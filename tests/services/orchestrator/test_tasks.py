"""Specialists' tasks and patches, through the real deciders."""

import pytest

from arbor_cli.view.result import result_lines
from arbor_schemas import events as e
from arbor_schemas.views.briefs import brief
from tests.support.script import add_node, patchable_campaign, submit_patch


def review_and_gate(campaign, task, passed=True):
    campaign.must("critic", e.PatchReviewed(task=task))
    gates = (e.Gate(name="matches", passed=passed, detail="line 1 differs"),)
    campaign.must("profiler", e.WorkClaimed(work=f"gate/{task}"), e.PatchGated(task=task, gates=gates))


def test_a_patch_costs_no_launch_until_it_has_passed_the_review_and_the_gates():
    campaign = patchable_campaign()
    task = submit_patch(campaign)
    assert campaign.say("profiler", e.WorkClaimed(work=f"gate/{task}")) == "no such work for this role"
    node = add_node(campaign, {campaign.state.tasks[task].key: True})
    order = e.TrialOrdered(trial=len(campaign.state.trials), node=node, purpose="screen", seed=1, seconds=60)
    assert campaign.say("orchestrator", order) == "a patch has not passed its gates"
    review_and_gate(campaign, task)
    assert campaign.say("orchestrator", order) is None


def test_the_search_waits_for_a_specialist_whose_second_try_knows_why_the_first_failed():
    campaign = patchable_campaign(lambda settings: 1.4 if "patch:1-tile" in settings else 1)
    assert not campaign.orchestrator()
    review_and_gate(campaign, submit_patch(campaign), passed=False)
    state = campaign.run(until=lambda state: len(state.tasks) == 2).state
    assert "line 1 differs" in brief(state, state.tasks[1]).attempts[-1]
    review_and_gate(campaign, submit_patch(campaign))
    campaign.run(until=lambda state: len(state.tasks) == 3)
    campaign.must("orchestrator", e.SpecialistLeft(name="own"))
    assert campaign.run().handed_back == {"patch:1-tile": True}
    assert campaign.state.tasks[2].specialist_left


def test_a_task_is_given_again_when_its_specialist_returns():
    campaign = patchable_campaign()
    campaign.must("orchestrator", e.SpecialistLeft(name="own"))
    reworded = campaign.state.tasks[0].replace(cancelled="other words")
    campaign.ledger = campaign.ledger.replace(state=campaign.state.with_task(reworded))
    campaign.must("specialist", e.SpecialistAnnounced(name="own", domains=("kernel",)))
    first, second = campaign.run(until=lambda state: state.result or len(state.tasks) == 2).state.tasks
    assert second.opened.goal == first.opened.goal


@pytest.mark.parametrize("reason", ["its time ran out", "its specialist left"])
def test_a_cancelled_task_is_not_given_again_whatever_the_reason_says(reason):
    campaign = patchable_campaign()
    campaign.must("orchestrator", e.TaskCancelled(task=0, reason=reason))
    assert len(campaign.run().state.tasks) == 1


def test_a_patch_that_wins_its_gates_can_still_lose_end_to_end():
    campaign = patchable_campaign(lambda settings: 0.8 if "patch:0-tile" in settings else 1)
    review_and_gate(campaign, submit_patch(campaign))
    assert campaign.run(until=lambda state: len(state.tasks) == 2).state.tasks[1].opened.retries == 0
    campaign.must("orchestrator", e.SpecialistLeft(name="own"))
    assert campaign.run().handed_back == {} and campaign.state.nodes[1].outcome == "reverted"


def test_a_task_that_outlasts_its_time_is_cancelled():
    campaign = patchable_campaign()
    campaign.now += campaign.state.tasks[0].opened.seconds + 181
    assert campaign.run().state.tasks[0].cancelled == "its time ran out"


def test_the_result_names_a_patch_whose_checks_ran_out_of_time():
    campaign = patchable_campaign()
    submit_patch(campaign)
    campaign.must("orchestrator", e.TaskCancelled(task=0, reason="its time ran out"), e.SpecialistLeft(name="own"))
    lines = result_lines(campaign.run().state)
    assert "  task 0: its patch was handed in, but its checks were cancelled: its time ran out" in lines


def test_a_task_may_save_its_edits_in_its_grace_period_and_its_retry_starts_from_them():
    campaign = patchable_campaign()
    campaign.now += campaign.state.tasks[0].opened.seconds + 1
    assert not campaign.orchestrator()
    saved = e.TaskFinished(task=0, unfinished="d" * 64, error="its time ran out")
    campaign.must("specialist", e.WorkClaimed(work="task/0"), saved)
    assert campaign.run(until=lambda state: len(state.tasks) == 2).state.tasks[1].opened.retries == 0


def test_a_cancelled_task_may_save_its_edits_but_not_hand_in_a_patch():
    campaign = patchable_campaign()
    campaign.must("specialist", e.WorkClaimed(work="task/0"))
    campaign.must("orchestrator", e.TaskCancelled(task=0, reason="the search ended"))
    assert campaign.say("specialist", e.TaskFinished(task=0, patch="d" * 64)) == "the task is over"
    campaign.must("specialist", e.TaskFinished(task=0, unfinished="d" * 64))
    assert campaign.state.tasks[0].edits == "d" * 64
