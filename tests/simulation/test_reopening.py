"""A finished campaign goes on: from its answer, without losing it, and without more false gains."""

import json
import random
from dataclasses import replace

import pytest

from arbor_cli.commands.exports import auditing
from arbor_eventstore.export import writing
from arbor_eventstore.export.audit import audit
from arbor_eventstore.export.reading import read
from arbor_orchestrator.proof.comparisons import open_comparison
from arbor_schemas import events as e
from arbor_schemas.analysis import evidence
from arbor_schemas.protocol.rules.reopening import standing_result
from arbor_schemas.state import ROOT
from arbor_schemas.views.frontier import segment_rows
from arbor_schemas.views.knowledge import experience
from arbor_schemas.views.next_steps import next_steps
from arbor_schemas.views.points import is_changed
from benchmarks.reopening import rounds
from tests.support.frontiers import SPECULATION, frontier_world
from tests.support.reopening import KNOBS, false_keep, reopen, steps
from tests.support.sim import simulate, typical_world
from tests.support.world import World, accuracy_loss, crash


def proof(result):
    return result.node, result.comparison, result.trials, result.gain, result.parts


def exported(campaign, folder):
    file = folder / "export.jsonl"
    file.write_text("\n".join(writing.export("sim", campaign.entries, campaign.authors["operator"].identity)) + "\n")
    return file


def audited(campaign, folder):
    found = audit(read(exported(campaign, folder)))
    assert found.verdict == "verified", found.flaw
    return found


@pytest.fixture
def short():
    campaign = simulate(steps(), launches=8)
    assert 0 < len(campaign.handed_back) < len(KNOBS)
    return campaign


def until_final(state):
    return state.comparisons[-1].purpose == "final" and state.comparisons[-1].epoch == state.epoch


def test_it_goes_on_from_its_answer_with_what_it_has_measured(short, tmp_path):
    first, before = short.state.result, short.state
    state = reopen(short).state
    assert (state.result, state.baseline) == (None, first.node)
    assert state.seconds_spent(short.now) < before.elapsed + 1

    state = short.run().state
    assert state.result.gain.low > first.gain.high and len(short.handed_back) == len(KNOBS)
    assert not [trial for trial in state.trials[len(before.trials) :] if trial.order.purpose == "calibrate"]
    screened = [frozenset(trial.settings.items()) for trial in state.trials if trial.order.purpose == "screen"]
    assert len(screened) == len(set(screened))
    assert [decision.kind for decision in audited(short, tmp_path).decisions] == ["keep", "result"] * 2

    lessons = [(lesson.key, lesson.value) for lesson in experience(state).lessons]
    assert sorted(lessons) == sorted(short.handed_back.items())


def test_with_nothing_better_the_answer_is_repeated_without_a_launch_of_the_original(tmp_path):
    campaign = simulate()
    first, count = campaign.state.result, len(campaign.state.trials)
    state = reopen(campaign).run().state
    assert proof(state.result) == proof(first) and "The earlier result stands" in state.result.message
    assert all(trial.settings for trial in state.trials[count:])
    assert audited(campaign, tmp_path).decisions[-1].repeated


@pytest.mark.parametrize("moment", [lambda state: True, lambda state: len(state.keeps) > 1, until_final])
def test_stopping_at_once_hands_back_the_earlier_result(short, moment, tmp_path):
    first = short.state.result
    assert next_steps(reopen(short).state)[-1]["command"] == "arbor stop sim --now"
    short.run(until=moment).must("operator", e.StopRequested(now=True))
    assert proof(short.run().state.result) == proof(first)
    audited(short, tmp_path)
    assert reopen(short).run().state.result.gain.low > first.gain.high


@pytest.mark.parametrize("trouble", ["crash", "no gain", "smaller gain"])
def test_a_final_comparison_that_goes_wrong_hands_back_the_earlier_result(short, trouble, tmp_path):
    first = short.state.result
    reopen(short).run(until=until_final)
    kept = short.state.nodes[short.state.baseline].settings
    if trouble == "crash":
        short.world.fault = lambda settings, trial: crash("Segmentation fault") if trial.settings == kept else None
        short.run(until=lambda state: state.nodes[state.baseline].settings != kept)
        short.must("operator", e.StopRequested(now=True))
    else:
        gain = 1 if trouble == "no gain" else 1.08
        short.world.speed = lambda settings: gain if "on" in settings.values() else 1
    assert proof(short.run().state.result) == proof(first)
    audited(short, tmp_path)


def test_a_ban_ends_the_earlier_results_standing(short, tmp_path):
    first, banned = short.state.result, next(iter(short.handed_back))
    state = reopen(short, bans=(banned,)).state
    assert standing_result(state) is None
    again = first.model_copy(update={"proposal": len(state.proposals), "steerings": 1})
    assert short.say("orchestrator", again) == "the comparison is over"
    assert short.run().state.result.gain.low > 1 and banned not in short.handed_back
    audited(short, tmp_path)


def lossy(kl):
    def fault(settings, trial):
        return accuracy_loss(kl, differed=2) if settings["--low"] == "on" else None

    return World({"--low": ["off", "on"]}, lambda settings: 2 if settings["--low"] == "on" else 1, fault)


def test_a_looser_limit_brings_back_a_gain_that_was_refused_for_accuracy(tmp_path):
    campaign = simulate(lossy(0.2), launches=12)
    assert not campaign.handed_back
    assert reopen(campaign, max_kl=0.5).run().handed_back == {"--low": "on"}
    audited(campaign, tmp_path)


def test_a_tighter_limit_takes_back_an_answer_that_misses_it(tmp_path):
    campaign = simulate(lossy(0.005), launches=12)
    assert campaign.handed_back
    assert not reopen(campaign, max_kl=0.002).run().handed_back
    audited(campaign, tmp_path)  # the first result is judged by the first limit


def test_a_repeat_cannot_claim_more_than_was_proved(short):
    first = short.state.result
    state = reopen(short).state
    inflated = {"proposal": len(state.proposals), "steerings": 1, "gain": e.Gain(ratio=9, low=8, high=10)}
    assert short.say("orchestrator", first.model_copy(update=inflated)) == "the comparison is over"


def test_only_a_reopening_follows_a_result_and_not_after_a_failure(short):
    assert short.say("operator", e.CampaignSteered(launches=5)) == "the campaign has ended"
    failed = simulate(World({}, fault=lambda settings, trial: crash("no such model")))
    assert failed.say("operator", e.CampaignSteered(reopen=True, launches=5)) == "a failed campaign cannot go on"


def test_a_member_that_was_revoked_meanwhile_stays_out(short):
    key = short.authors["critic"].identity.certificate.key
    short.must("operator", e.CampaignSteered(reopen=True, launches=5, revoked=(key,)))
    assert short.say("critic", e.WorkClaimed(work="critic")) == "revoked"


def test_a_keep_that_showed_no_gain_gets_no_second_final_comparison_for_free():
    campaign = false_keep(seed=0)
    assert campaign.state.result.node == ROOT
    alpha = evidence.alpha_spending(campaign.state)
    state = reopen(campaign).state
    assert state.baseline == ROOT and evidence.alpha_spending(state) < alpha
    second = open_comparison(state, "final", 1, pairs=2)
    assert campaign.say("orchestrator", second) == "only a kept baseline has a final comparison"


@pytest.mark.parametrize("seed", range(3))
def test_going_on_again_and_again_turns_no_false_keep_into_a_gain(seed):
    first, *_, last = rounds(seed)
    assert last.launches > first.launches and last.finals <= last.confirmations
    assert last.claims_gain == first.claims_gain


def test_a_frontiers_commands_are_all_handed_back_again(tmp_path):
    campaign = simulate(frontier_world(1.3, SPECULATION), launches=20)
    first, commands = campaign.state.result, segment_rows(campaign.state)
    assert first.parts
    state = reopen(campaign, launches=10).run().state
    assert proof(state.result) == proof(first)
    assert [row["settings"] for row in segment_rows(state)] == [row["settings"] for row in commands]
    assert {state.nodes[row["node"]].outcome for row in commands} == {"kept"}
    audited(campaign, tmp_path)


def test_the_audit_fails_voters_who_repeat_an_answer_that_misses_a_tighter_limit(tmp_path):
    campaign = simulate(lossy(0.005), launches=12)
    first = campaign.state.result
    state = reopen(campaign, max_kl=0.002).state
    again = first.model_copy(update={"proposal": len(state.proposals), "steerings": 1})
    campaign.must("orchestrator", again)
    campaign.must("critic", e.ProposalApproved(proposal=again.proposal, trials=again.trials, steerings=1))
    assert "fails on" in audit(read(exported(campaign, tmp_path))).flaw.reason


def test_the_audit_shows_each_steering_among_the_decisions(short, tmp_path, capsys):
    reopen(short, launches=1)
    assert auditing.audit(str(exported(short, tmp_path)), None, json=False) == 3
    assert "was reopened" in capsys.readouterr().out

    short.must("operator", e.CampaignSteered(bans=("--other",)))
    file = str(exported(short.run(), tmp_path))
    assert auditing.audit(file, None, json=False) == 0
    timeline = [line for line in capsys.readouterr().out.splitlines() if "(event " in line]
    assert [line.partition(":")[0] for line in timeline] == ["Keep", "Result", "Reopened", "Steered", "Result"]
    auditing.audit(file, None, json=True)
    steerings = json.loads(capsys.readouterr().out)["steerings"]
    assert [(each["author"], each["reopen"], each["bans"]) for each in steerings] == [
        ("operator", True, []),
        ("operator", False, ["--other"]),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_whenever_it_is_stopped_or_steered_a_proved_answer_is_never_lost(seed, tmp_path):
    draw = random.Random(seed)
    worlds = [typical_world(), replace(steps(), noise=0.05), frontier_world(1.3, SPECULATION)]
    campaign = simulate(worlds[seed % 3], launches=draw.randint(6, 16), seed=seed)
    interventions = [e.StopRequested(), e.StopRequested(now=True), e.CampaignSteered(launches=6), e.CampaignResumed()]
    for _ in range(3):
        had_gain = is_changed(campaign.state)
        reopen(campaign, launches=draw.randint(1, 16))
        moment = len(campaign.state.trials) + draw.randint(0, 12)
        campaign.run(until=lambda state, moment=moment: state.result or len(state.trials) >= moment)
        campaign.say("operator", draw.choice(interventions))
        assert is_changed(campaign.run().state) >= had_gain
    audited(campaign, tmp_path)
