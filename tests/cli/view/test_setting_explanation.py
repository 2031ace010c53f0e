from functools import cache

import pytest

from arbor_cli.view import setting_explanation
from arbor_schemas import events as e
from arbor_schemas.errors import BadInput
from arbor_schemas.spec import Goal
from arbor_schemas.survey import Flag
from arbor_schemas.views import summary
from tests.services.specialists.test_levers import start  # noqa: F401 - a fixture
from tests.support import script
from tests.support.sim import Campaign, simulate
from tests.support.world import World

typical = cache(simulate)


class Flagged(World):
    def survey(self):
        flags = (Flag(names=("--parallel", "-np"), variable="N_PARALLEL"), Flag(names=("--mlock",), takes_value=False))
        return super().survey().model_copy(update={"flags": flags})


def explained(campaign, word):
    explanation = setting_explanation.explain(campaign.state, word)
    assert campaign.state.id in next(setting_explanation.lines(campaign.state, explanation))
    return setting_explanation.as_json(campaign.state, explanation)


def outcomes(campaign, word):
    return {row["value"]: row["outcome"] for row in explained(campaign, word)["values"]}


def test_a_kept_value_has_the_results_effect_and_every_launch_that_had_it():
    state = typical().state
    [row] = explained(typical(), "--batch=32")["values"]
    [effect] = [effect for effect in summary.effects(state) if effect.key == "--batch"]
    assert (row["outcome"], row["effect"]) == ("kept", summary.effect_ratios(effect))
    assert row["effect"]["low"] < 1.4 < row["effect"]["high"]
    launched = [trial.id for trial in state.trials if trial.measurement and trial.settings.get("--batch") == "32"]
    assert [launch["trial"] for launch in row["launches"]] == launched


@pytest.mark.parametrize(("word", "reason"), [("--graphs", "memory"), ("--precision low", "KL")])
def test_a_crash_or_harm_is_refused_with_its_reason_and_shows_no_gain(word, reason):
    [row] = explained(typical(), word)["values"]
    assert (row["outcome"], row["effect"]) == ("refused", None)
    assert reason in row["reason"]


def test_a_setting_is_not_blamed_for_a_launch_that_it_shared():
    campaign = Campaign(World({"--a": ["0", "1"], "--b": ["0", "1"]}))
    node = script.add_node(campaign, {"--a": "1", "--b": "1"})
    script.launch(campaign, node, verdict="crashed")
    assert outcomes(campaign, "--a") == {"1": "open"}
    campaign.must("orchestrator", e.NodeClosed(node=node, outcome="crashed", reason="x"))
    assert outcomes(campaign, "--a") == {"1": "left_out"}


def test_a_keep_that_the_result_does_not_hold_is_not_called_kept():
    campaign = Campaign(World({"--a": ["0", "1"]}, lambda s: 2 ** (s["--a"] == "1"))).run(until=lambda s: s.keeps)
    assert outcomes(campaign, "--a") == {"1": "kept"}
    campaign.must("operator", e.StopRequested(now=True))
    assert outcomes(campaign.run(), "--a") == {"1": "left_out"}


def test_frozen_banned_and_waiting_values_are_told_apart():
    campaign = Campaign(World({"--a": ["0", "1", "2", "3"]}, options={"goal": Goal(frozen=("--a=1",))}))
    campaign.specialist()
    campaign.must("operator", e.CampaignSteered(bans=("--a=2",)))
    assert outcomes(campaign, "--a") == {"1": "skipped", "2": "banned", "3": "untried"}


def test_a_value_that_lost_to_another_names_it():
    assert "--batch 32 was kept instead" in explained(typical(), "--batch=16")["values"][0]["reason"]


def test_a_try_that_was_not_launched_gives_its_obstacle():
    campaign = Campaign(Flagged({"--parallel": ["4", "8"]}))
    campaign.must("operator", e.CampaignSteered(tries=({"-np": "16", "--bogus": "1"},)))
    [row] = explained(campaign, "--parallel=16")["values"]
    assert row["outcome"] == "untried" and "--bogus" in row["reason"]


def test_a_value_that_the_budget_did_not_reach_says_so():
    values = [f"v{number}" for number in range(30)]
    campaign = simulate(World({"--x": values}, lambda s: 2 ** (s["--x"] != "v0"), noise=0.005), launches=10)
    untried = [row for row in explained(campaign, "--x")["values"] if row["outcome"] == "untried"]
    assert {row["value"] for row in untried} == set(campaign.state.result.untried["--x"])
    assert all("launches" in row["reason"] for row in untried)


@pytest.mark.parametrize("word", ["--parallel", "-np", "--parallel=8.0", "-np 8"])
def test_any_spelling_finds_the_setting(word):
    campaign = Campaign(Flagged({"--parallel": ["4", "8"]}))
    campaign.specialist()
    assert outcomes(campaign, word) == {"8": "untried"}
    assert explained(campaign, word)["original"] == {"--parallel": "4"}


@pytest.mark.parametrize(
    ("word", "key"),
    [("OMP", "env:OMP"), ("quantize", "prepare:quantize"), ("-DFAST", "build:FAST"), ("--config", "--config.level")],
)
def test_other_kinds_of_setting_go_by_the_names_that_arbor_shows(word, key):
    campaign = Campaign(World({}))
    script.add_node(campaign, {key: "2", "--other": "2"})
    assert [row["key"] for row in explained(campaign, word)["values"]] == [key]


@pytest.mark.parametrize(("word", "reason"), [("--mlock", "nor a specialist offered"), ("-np=4", "original's own")])
def test_a_known_setting_that_nobody_offered_says_why(word, reason):
    campaign = Campaign(Flagged({"--parallel": ["4", "8"]}))
    campaign.specialist()
    assert reason in explained(campaign, word)["reason"]


@pytest.mark.parametrize(
    ("word", "message"),
    [("--bach", r"did you mean --batch\?"), ("", "give a flag"), ("--api-key=hunter2abc", "secret")],
)
def test_an_unknown_name_or_a_secret_is_refused(word, message):
    with pytest.raises(BadInput, match=message) as refusal:
        explained(typical(), word)
    assert "hunter2" not in str(refusal.value)


def test_a_value_that_is_offered_only_with_another_names_that(start):  # noqa: F811
    [row] = explained(start("vllm serve small --tensor-parallel-size 2"), "--tensor-parallel-size=1")["values"]
    assert row["idea"].startswith("It goes with --data-parallel-size 2")
