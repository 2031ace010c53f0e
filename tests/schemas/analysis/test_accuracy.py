"""The accuracy rules, and what is shown of them, on scripted campaigns that the real Critic reviews."""

import pytest
import yaml

from arbor_schemas.analysis.accuracy import accuracy_findings, can_detect_damage
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.measurements import Measurement
from arbor_schemas.probes import Probe, Stratum, TaskScore
from arbor_schemas.spec import Accuracy, Goal
from arbor_schemas.views.accuracy import accuracy_summary, offers
from tests.support.sim import simulate
from tests.support.world import World

WITH_TASK = Accuracy(command=("score",), max_kl=0.1)


def probe(kl=0.0005, long_kl=0.0005, differed=2):
    long = Stratum(kl=(long_kl,) * 100, compared=100, differed=differed)
    short = {"prefill_kl": (kl,) * 70, "decode_kl": (kl,) * 30, "compared": 100, "differed": differed}
    return Probe(**short, long=long, context=4000, batch=64)


def without_logprobs(differed, batch=8):
    return Probe(compared=100, differed=differed, batch=batch)


def run(lossy, original=None, scores=(0.8, 0.8), accuracy=None):
    """A campaign in which `--safe` gains 1.4 times, and `--lossy` twice. `scores` are without it and with it."""

    def answers(settings, trial):
        is_lossy = settings["--lossy"] == "on"
        found = lossy if is_lossy else original or probe()
        task = TaskScore(score=scores[is_lossy]) if accuracy and trial.order.thorough else None
        return lambda launch: launch.model_copy(update={"probe": launch.probe and found, "task": task})

    def speed(settings):
        return 1.4 ** (settings["--safe"] == "on") * 2 ** (settings["--lossy"] == "on")

    knobs = {"--safe": ["off", "on"], "--lossy": ["off", "on"]}
    world = World(knobs, speed, answers, options={"goal": Goal(accuracy=accuracy or Accuracy())})
    return simulate(world, launches=60)


def test_damage_at_long_context_alone_is_refused_and_offered_with_a_line_that_allows_it():
    campaign = run(probe(long_kl=0.015))
    assert campaign.handed_back == {"--safe": "on"}
    summary = accuracy_summary(campaign.state)
    assert (summary["checked"], summary["context"], summary["batch"]) == (True, 4000, 64)
    assert summary["kl"] == pytest.approx(0.0005)

    (offer,) = offers(campaign.state)
    assert (offer["settings"], offer["line"]) == ({"--lossy": "on"}, "goal: {accuracy: {max_kl: 0.02}}")
    assert (offer["kl"], offer["gain"]) == (pytest.approx(0.015), pytest.approx(2, rel=0.15))
    allowed = Goal.model_validate(yaml.safe_load(offer["line"])["goal"]).accuracy
    assert "--lossy" in run(probe(long_kl=0.015), accuracy=allowed).handed_back


@pytest.mark.parametrize("damaged", [probe(long_kl=0.4), probe(differed=45), probe().model_copy(update={"long": None})])
def test_gross_damage_and_a_missing_stratum_are_refused_without_an_offer(damaged):
    campaign = run(damaged)
    assert (campaign.handed_back, offers(campaign.state)) == ({"--safe": "on"}, [])


def test_a_passed_task_keeps_eight_bit_weights():
    campaign = run(probe(0.018, 0.018, differed=14), accuracy=WITH_TASK, scores=(0.8, 0.795))
    summary = accuracy_summary(campaign.state)
    assert "--lossy" in campaign.handed_back
    assert (summary["checked_by"], summary["score"], summary["original_score"]) == (["probe", "task"], 0.795, 0.8)


def test_a_passed_task_does_not_vouch_for_damage_that_only_long_contexts_show():
    assert run(probe(0.001, 0.08), accuracy=WITH_TASK).handed_back == {"--safe": "on"}


def test_a_failed_task_refuses_them_and_the_offer_names_the_drop():
    campaign = run(probe(0.018), accuracy=WITH_TASK, scores=(0.8, 0.78))
    (offer,) = offers(campaign.state)
    assert campaign.handed_back == {"--safe": "on"}
    assert (offer["settings"], offer["score"]) == ({"--lossy": "on"}, 0.78)
    assert offer["line"] == "goal: {accuracy: {max_drop: 3%}}"


def test_a_task_that_the_original_always_fails_does_not_widen_the_limit():
    campaign = run(probe(0.05), accuracy=WITH_TASK, scores=(0, 0))
    assert campaign.handed_back == {"--safe": "on"}
    assert accuracy_summary(campaign.state)["checked_by"] == ["probe"]


def test_random_answers_are_not_checked_and_a_gain_is_still_kept():
    campaign = run(without_logprobs(100), original=without_logprobs(90))
    summary = accuracy_summary(campaign.state)
    assert "--safe" in campaign.handed_back and not can_detect_damage(campaign.state)
    assert (summary["checked"], summary["reason"], summary["differed"]) == (False, "original_varies", None)

    def rules(found):
        findings = accuracy_findings(calibrations(campaign.state), Accuracy(), Measurement(probe=found))
        return [finding.rule for finding in findings]

    assert rules(without_logprobs(100)) == []
    assert rules(without_logprobs(100, batch=0)) == ["accuracy"]  # as the release that logged it judged it


def test_a_task_still_decides_where_the_probe_cannot():
    campaign = run(without_logprobs(100), original=without_logprobs(100), accuracy=WITH_TASK, scores=(0.8, 0.4))
    summary = accuracy_summary(campaign.state)
    assert campaign.handed_back == {"--safe": "on"} and can_detect_damage(campaign.state)
    assert (summary["checked"], summary["checked_by"], offers(campaign.state)) == (True, ["task"], [])
