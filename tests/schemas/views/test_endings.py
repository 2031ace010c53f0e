"""How each kind of campaign ends, what it advises, and which requirements it shows."""

import shlex
from functools import cache

import pytest
from typer.main import get_command

from arbor_cli.main import app
from arbor_cli.report.recipe import original_command
from arbor_cli.view import progress, result
from arbor_schemas import events as e
from arbor_schemas.analysis import evidence
from arbor_schemas.analysis.rival import RIVAL
from arbor_schemas.spec import Budget, Goal, Serve, Workload
from arbor_schemas.views.campaign_json import campaign_json
from arbor_schemas.views.changes import changes
from arbor_schemas.views.ending import ending
from arbor_schemas.views.next_steps import next_steps
from arbor_schemas.views.requirements import unmet
from tests.simulation.test_measuring import start, start_compare
from tests.simulation.test_reopening import reopen
from tests.support import script
from tests.support.sim import Campaign, simulate
from tests.support.world import World, accuracy_loss, crash, each_sample, with_fields

ALL = ("gain", "limits", "accuracy")
LOOSE = Goal(limits={"ttft_p95": 10})


def world(speed=2, fault=None, **options):
    return World(
        {"--x": ["a", "b"]},
        lambda settings: speed if settings["--x"] == "b" else 1,
        lambda settings, trial: fault if settings["--x"] == "b" else None,
        noise=0.003,
        options={"goal": LOOSE} | options,
    )


def unproved():
    campaign = Campaign(world()).run(until=lambda state: state.keeps)
    campaign.must("operator", e.StopRequested(now=True))
    return campaign.run()


def paused():
    campaign = Campaign(world()).run(until=lambda state: state.launches == 2)
    campaign.must("critic", e.CampaignPaused(evidence=(0,), reason="The GPU fell off the bus."))
    return campaign


CAMPAIGNS = {
    "gain": lambda: simulate(world()),
    "no_gain": lambda: simulate(world(speed=0.8)),
    "nothing_tried": lambda: simulate(world(), launches=2),
    "refused_for_accuracy": lambda: simulate(world(fault=accuracy_loss(kl=0.02, differed=4))),
    "unproved": unproved,
    "failed_original": lambda: simulate(World({}, fault=lambda *_: crash("no such model"), options={"goal": LOOSE})),
    "failed": lambda: start_compare(fault=crash("CUDA error: out of memory"), goal=LOOSE).run(),
    "measured": lambda: start_compare(goal=LOOSE).run(),
    "paused": paused,
    "interrupted": lambda: Campaign(world()).run(until=lambda state: state.keeps),
}


@cache
def ended(kind):
    return CAMPAIGNS[kind]().state


@pytest.mark.parametrize("kind", CAMPAIGNS)
def test_every_ending_is_named_and_advises_commands_that_parse(kind):
    state = ended(kind)
    found = campaign_json(state, None)
    commands = [step["command"] for step in found["next_steps"] if step["command"]]
    shown = result.result_lines(state) if state.result else progress.overview(state, None)
    assert found["ending"] == kind
    for command in commands:
        assert command in "\n".join(shown)
        _, name, *words = shlex.split(command)
        assert get_command(app).commands[name].make_context(name, words).params["campaign"] == "sim"


@pytest.mark.parametrize(
    ("kind", "missing"),
    [
        *((kind, ()) for kind in ("gain", "measured")),
        *((kind, ("gain",)) for kind in ("no_gain", "nothing_tried", "refused_for_accuracy", "unproved")),
        *((kind, ALL) for kind in ("failed_original", "failed", "paused", "interrupted")),
    ],
)
def test_only_what_a_finished_campaign_shows_is_met(kind, missing):
    assert tuple(unmet(ended(kind), ALL)) == missing


def test_changes_are_from_the_users_own_values_and_only_of_what_is_handed_back():
    assert changes(ended("gain")) == [{"setting": "--x", "from": "a", "to": "b"}]
    assert changes(ended("unproved")) == []
    assert changes(ended("gain"), {"--x": "a", "env:Y": "1"}) == [{"setting": "env:Y", "from": None, "to": "1"}]


def test_a_gain_that_misses_the_limits_names_the_latency_and_advises_a_capacity():
    state = simulate(world(goal=Goal(limits={"ttft_p95": 0.001}))).state
    [(name, reason)] = unmet(state, ALL).items()
    assert name == "limits" and "ttft_p95 is" in reason and "a limit of 1 ms" in reason
    assert any("capacity" in step["text"] for step in next_steps(state))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"goal": Goal()}, "no limits"),
        ({"goal": Goal(limits={"tpot_p95": 1}), "workload": Workload(output_tokens=(1, 1))}, "could not be measured"),
        (
            {
                "goal": Goal(limits={"ttft_p95": 1000}),
                "workload": Workload(concurrency=4, requests=400, output_tokens=(100, 100)),
                "budget": Budget(time=4000, launches=12),
            },
            "of the workload's 400 requests",
        ),
    ],
)
def test_limits_that_were_not_put_to_the_test_are_not_shown(options, reason):
    state = start(world(**options), mode="bench", repeats=12).run().state
    assert reason in unmet(state, ["limits"])["limits"]


@pytest.mark.parametrize("kind", ["gain", "no_gain", "measured"])
def test_a_mean_does_not_hide_a_launch_that_missed_the_limits(kind):
    state = ended(kind)
    settings = state.nodes[RIVAL if state.started.rival else state.result.node].settings
    trial = next(trial for trial in evidence.launches_of(state, settings) if trial.order.purpose != "screen")
    slowed = each_sample(lambda sample: sample._replace(first=sample.sent + 10.1, done=sample.done + 10.1))
    state = state.with_trial(trial.replace(measurement=slowed(trial.measurement)))
    assert campaign_json(state, None)["limits_met"]
    assert "ttft_p95 is 10,100.0 ms" in unmet(state, ["limits"])["limits"]


@pytest.mark.parametrize("metric", ["capacity", "frontier"])
def test_limits_that_hold_at_some_load_are_shown_where_arbor_chooses_the_loads(metric):
    state = simulate(world(goal=Goal(metric=metric, limits={"tpot_p95": 0.03}), workload=Workload())).state
    assert unmet(state, ALL) == {}


@pytest.mark.parametrize(
    ("speed", "fault", "missing"),
    [(1, None, ["gain"]), (0.5, None, ["gain"]), (1.5, accuracy_loss(), ["accuracy"])],
)
def test_a_comparison_is_gated_on_b(speed, fault, missing):
    assert list(unmet(start_compare(speed, fault, goal=LOOSE).run().state, ALL)) == missing


def test_accuracy_that_was_not_checked_is_not_shown():
    state = ended("gain")
    for trial in state.trials:
        state = state.with_trial(trial.replace(measurement=with_fields(probe=None)(trial.measurement)))
    assert "not checked" in unmet(state, ["accuracy"])["accuracy"]


def test_a_task_that_ran_out_of_time_is_not_called_nothing_promising():
    campaign = script.patchable_campaign()
    campaign.now += campaign.state.spec.budget.time - 1000
    state = campaign.run().state
    assert state.tasks[-1].cancelled
    assert "nothing promising" not in result.why_it_ended(state) and "cut short" in result.why_it_ended(state)
    assert "--budget" in next_steps(state)[0]["command"]


def test_a_campaign_without_launches_to_try_anything_says_so_and_is_advised_to_add_them():
    assert "No change was tried, so the result is your original command." in result.result_lines(ended("nothing_tried"))
    assert next_steps(ended("nothing_tried"))[0]["command"] == "arbor resume sim --launches 12"


def test_a_running_campaign_is_not_interrupted():
    assert ending(ended("interrupted"), running=True) == "running"


def test_the_advised_limit_turns_a_refusal_into_a_gain():
    campaign = CAMPAIGNS["refused_for_accuracy"]()
    words = next_steps(campaign.state)[0]["command"].split()
    state = reopen(campaign, max_kl=float(words[words.index("--max-kl") + 1])).run().state
    assert unmet(state, ALL) == {}
    assert not any("over the limit" in line for line in result.result_lines(state))


def test_an_earlier_answer_passes_no_gate_until_it_is_handed_back_again():
    campaign = reopen(CAMPAIGNS["gain"]())
    assert tuple(unmet(campaign.state, ALL)) == ALL
    campaign.must("operator", e.StopRequested(now=True))
    state = campaign.run().state
    assert unmet(state, ALL) == {}
    assert state.result.message in result.result_lines(state)


def test_a_command_that_was_never_launched_is_handed_back_ready_to_paste():
    serve = Serve(command=("{source}/server", "--port", "{port}"), env={"LIB": "{source}/lib"}, source="/engine")
    campaign = Campaign(world(serve=serve))
    campaign.must("operator", e.StopRequested(now=True))
    state = campaign.run().state
    best = campaign_json(state, None)["best"]
    assert state.launches == 0
    assert (list(best["command"]), best["env"]) == (["/engine/server", "--port", "8000"], {"LIB": "/engine/lib"})
    assert "{source}" not in "".join([*result.result_lines(state), original_command(state)])
