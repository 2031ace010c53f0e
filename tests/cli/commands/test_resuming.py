"""What `arbor resume` adds to a budget, and what it says of an edited campaign file."""

import json

import pytest

from arbor_cli import campaign_file
from arbor_cli.commands.campaign import edited_file, resuming
from arbor_cli.home import Home
from arbor_schemas import events as e
from arbor_schemas.errors import BadInput
from arbor_schemas.spec import Budget
from arbor_schemas.state import State
from tests.support.reopening import steps
from tests.support.sim import Campaign, simulate
from tests.support.world import World, crash

SECRET = "sk-0123456789abcdef-never-stored"
FILE = {"serve": {"command": f"true --port {{port}} --api-key {SECRET}"}, "budget": {"time": "1h", "launches": 20}}


@pytest.fixture(scope="module")
def out_of_launches():
    return simulate(steps(), launches=8).state


def going_on(state, budget=None, launches=None):
    return resuming.going_on(state, resuming.more_budget(budget, launches), revoked=("key",))


@pytest.mark.parametrize("budget", ["60", "0s", "-1h", "soon", "999d", ""])
def test_a_budget_that_is_no_duration_is_bad_input(budget):
    with pytest.raises(BadInput, match="--budget"):
        resuming.more_budget(budget, None)


def test_an_unfinished_campaign_gets_just_what_was_asked_for():
    assert going_on(Campaign(steps()).state, "1h") == e.CampaignSteered(seconds=3600)


@pytest.mark.parametrize(("budget", "launches", "added"), [("270s", None, 5), ("1h", None, 8), ("1h", 3, 3)])
def test_time_for_a_finished_campaign_comes_with_the_launches_to_use_it(out_of_launches, budget, launches, added):
    event = going_on(out_of_launches, budget, launches)
    assert (event.launches, event.reopen, event.revoked) == (added, True, ("key",))


def test_launches_alone_do_not_reopen_a_campaign_that_ran_out_of_time():
    state = simulate(World({"--a": ["0", "1"]}, options={"budget": Budget(time=200)})).state
    with pytest.raises(BadInput, match="add --budget"):
        going_on(state, launches=5)


def test_a_failed_campaign_is_told_to_start_anew():
    with pytest.raises(BadInput, match="arbor run"):
        going_on(simulate(World({}, fault=lambda settings, trial: crash("no such model"))).state, "1h")


@pytest.fixture
def after_edit(tmp_path):
    """Starts a campaign from `FILE`, rewrites the file, and returns what `resume` would say."""
    home, path = Home.locate().create(), tmp_path / "my campaign.yaml"
    path.write_text(json.dumps(FILE))
    started = e.CampaignStarted(root_key="", spec=campaign_file.load(path).spec, seed=0)
    edited_file.remember(home, "c1", path)

    def edit(text):
        path.write_text(text if isinstance(text, str) else json.dumps(FILE | text))
        said = "\n".join(edited_file.notices(home, State("c1", started, 0, 0)))
        assert SECRET not in said + "".join(file.read_text() for file in home.folder("files").iterdir())
        return said

    return edit


def test_an_edit_that_changes_nothing_is_not_mentioned(after_edit):
    assert not after_edit("# a comment\n" + json.dumps(FILE, indent=2))
    assert not after_edit({"budget": {"time": "60m", "launches": 20}})


def test_an_edit_that_can_be_steered_comes_with_its_command(after_edit):
    goal = {"accuracy": {"max_kl": 0.5}, "frozen": ["--x=1"]}
    said = after_edit({"budget": {"time": "90m", "launches": 25}, "goal": goal})
    assert "budget.time: 1h in the campaign, 1h30m in the file" in said
    assert said.endswith("arbor steer c1 --launches 5 --budget 30m --max-kl 0.5 --ban=--x=1")


@pytest.mark.parametrize(
    "edit",
    [
        {"serve": {"command": FILE["serve"]["command"] + " --fast"}},
        {"workload": {"concurrency": 3}},
        {"budget": {"time": "5m"}},
    ],
)
def test_any_other_edit_needs_a_new_run(after_edit, edit):
    assert "start a new campaign: arbor run '" in after_edit(edit)


@pytest.mark.parametrize("text", ["serve: [", "", "[1]", "serve: {commands: x}"])
def test_a_file_that_is_now_invalid_does_not_stop_the_resume(after_edit, text):
    assert "arbor check" in after_edit(text)
