from dataclasses import replace
from functools import cache

import pytest
from rich.cells import cell_len

from arbor_cli.view import differences, goal_figures, listing, side_by_side
from arbor_schemas.events import CampaignSteered
from arbor_schemas.spec import Goal, Workload
from tests.support.patches import Patch, PatchCampaign
from tests.support.sim import Campaign, simulate
from tests.support.world import World, crash


def world(**fields):
    """The original makes 100 tokens a second, and the answer 200."""
    return World({"--x": ["a", "b"]}, lambda s: 2 ** (s["--x"] == "b"), noise=1e-4, **fields)


@cache
def doubled():
    return simulate(world(), name="first").state


def warnings(a, b):
    return [caveat.field for caveat in differences.caveats(differences.side(a, False), differences.side(b, False))]


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        (Goal(), "throughput, tokens/s per device: 100 -> 200"),
        (Goal(metric="goodput", limits={"e2e_p95": 9}), "goodput, tokens/s per device: 100 -> 200"),
        (Goal(metric="e2e_p50"), "E2E p50, ms: 640 -> 320"),
    ],
)
def test_the_figure_is_the_goals_own_and_carries_its_name(goal, expected):
    assert str(goal_figures.figures(simulate(world(options={"goal": goal})).state)) == expected


def test_an_unchanged_command_has_no_figure_after_and_a_failed_one_has_none():
    assert goal_figures.figures(simulate(World({}, noise=0)).state)[1:] == ("100", "")
    assert not str(goal_figures.figures(simulate(World({}, fault=lambda *_: crash("no model"))).state))


@pytest.mark.parametrize("columns", [40, 80, 300])
def test_list_and_diff_fit_the_terminal_and_lose_nothing(columns, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", str(columns))
    state = simulate(world(model="模型" * 25, options={"name": "[bold]x\u202e"})).state
    listing.print_entries([listing.entry(state, False, None)])
    states = [state, doubled()]
    diff = "\n".join(side_by_side.lines(states, [differences.side(each, False) for each in states]))
    for shown in capsys.readouterr().out, diff:
        assert max(map(cell_len, shown.splitlines())) <= columns
        assert shown.count("模") == 25 and "[bold]x" in shown and "\u202e" not in shown


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, []),
        ({"options": {"goal": Goal(limits={"ttft_p95": 9})}}, []),
        ({"options": {"workload": Workload(concurrency=4, requests=4, request_timeout=99)}}, []),
        ({"hardware": "H100"}, ["host.hardware"]),
        ({"model": "other"}, ["engine.model"]),
        ({"options": {"workload": Workload(concurrency=2, requests=4)}}, ["workload.concurrency"]),
        ({"options": {"goal": Goal(metric="goodput", limits={"ttft_p95": 9})}}, ["goal.metric", "goal.limits"]),
    ],
)
def test_diff_warns_of_what_bears_on_the_figures_and_of_nothing_else(fields, expected):
    assert warnings(doubled(), simulate(world(**fields)).state) == expected


def test_diff_warns_of_a_campaign_without_a_result():
    campaign = Campaign(world())
    assert warnings(doubled(), campaign.state) == ["before"]
    assert warnings(doubled(), campaign.run(until=lambda state: state.keeps).state) == ["status"]


def test_a_dataset_counts_by_its_content():
    state = doubled()
    other = state.replace(started=state.started.model_copy(update={"inputs": {"prompts": "1" * 64}}))
    assert warnings(state, other) == ["workload.dataset_digest"]


@pytest.mark.parametrize(
    ("metric", "first", "second", "expected"),
    [
        ("capacity", {"concurrency": 4}, {"concurrency": 16}, []),
        ("capacity", {"rate": 1}, {"rate": 2}, []),
        ("capacity", {"concurrency": 4}, {"rate": 2}, ["workload.rate"]),
        ("frontier", {"concurrency": 4}, {"concurrency": 16}, []),
        ("frontier", {"rate": 1}, {"rate": 2}, ["workload.rate"]),
    ],
)
def test_the_load_that_a_search_starts_from_brings_no_warning(metric, first, second, expected):
    goal = Goal(metric=metric, limits={"e2e_p95": 9})
    worlds = [World({}, options={"goal": goal, "workload": Workload(**load)}) for load in (first, second)]
    assert warnings(*(simulate(each, launches=3).state for each in worlds)) == expected


def starred(*states):
    lines = side_by_side.lines(states, [differences.side(state, False) for state in states])
    return [line.split()[1:] for line in lines if line.startswith("*")]


def test_diff_shows_a_ban_that_one_campaign_had():
    campaign = Campaign(world())
    before = campaign.state
    campaign.must("operator", CampaignSteered(bans=("--x=b",)))
    assert starred(before, campaign.state) == [["banned", "-", "--x=b"]]


def test_two_patches_of_one_number_are_told_apart():
    state = PatchCampaign([Patch("norm", 1.3)], noise=0.005).run().state
    [task] = [task for task in state.tasks if task.patch]
    rewritten = replace(task, finished=task.finished.model_copy(update={"patch": "e" * 64}))
    other = state.replace(tasks=state.tasks.set(task.id, rewritten))
    [row] = starred(state, other)
    assert (row[0], *row[-2:]) == ("patch", "d" * 12, "e" * 12)


def test_a_figure_that_is_no_result_yet_is_listed_as_such():
    entry = listing.entry(Campaign(world()).run(until=lambda state: state.keeps).state, False, None)
    assert (entry.figures.after, entry.outcome) == ("200", "the best so far")
