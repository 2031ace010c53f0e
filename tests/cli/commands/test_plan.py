"""A plan says what the run then does, and does nothing itself."""

import asyncio
import json
import sys

import pytest

from arbor_cli import campaign_file
from arbor_cli.commands.outlines import outline
from arbor_cli.commands.planning import surveying
from arbor_cli.commands.planning.earlier import closest_timed, last_surveyed
from arbor_cli.commands.planning.preview import make_plan, plan_for
from arbor_cli.deployment import fleet
from arbor_cli.view.plan import offer_lines, plan_lines
from arbor_orchestrator.search.best import Best
from arbor_orchestrator.search.choice import Chooser
from arbor_orchestrator.search.surrogate import Surrogate
from arbor_orchestrator.turn import Turn
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.settings import describe
from arbor_schemas.spec import Budget, Goal
from arbor_schemas.views.knowledge import experience
from arbor_specialists import playbook
from tests.services.specialists.test_levers import start  # noqa: F401 - a fixture
from tests.support.deployment import Deployment
from tests.support.history import publish, sign_as_campaign
from tests.support.sim import ROLES, Campaign, simulate, typical_world
from tests.support.terminal import arbor, ask

VLLM = "vllm serve small --tensor-parallel-size 2 --enforce-eager"
KNOBS = [{"flag": "--batch", "default": 8, "values": [8, 16]}]


def plan_of(campaign, *earlier):
    knowledge = list(filter(None, map(experience, earlier)))
    closest = closest_timed(campaign.state, list(map(outline, earlier)))
    timed = next((state for state in earlier if state.id == closest), None)
    return plan_for(surveying.Surveyed(campaign.state, "fresh"), timed, knowledge)


def names(rows):
    return [row["name"] for row in rows]


def rules(plan):
    return {skip["name"]: skip["rule"] for skip in plan["skipped"]}


def test_the_order_is_that_of_the_search_once_it_has_calibrated(start):  # noqa: F811
    campaign = start(VLLM)
    campaign.world.noise = 0
    plan = plan_of(campaign)
    state = campaign.run(until=lambda state: len(calibrations(state)) == 2).state
    surrogate = Surrogate(state)
    chooser = Chooser(Turn(state, campaign.now), surrogate, Best(surrogate), plan["budget"]["search"])
    changes = [state.changes(action.settings) for action in state.actions]
    scores = dict(zip(map(describe, changes), chooser.score(surrogate.grid.encode(changes)), strict=True))
    assert len(scores) > 10
    assert {action["name"]: action["score"] for action in plan["actions"]} == pytest.approx(scores)
    assert names(plan["actions"]) == sorted(scores, key=lambda name: -scores[name])


@pytest.mark.parametrize("line", [VLLM, "sglang serve --model-path small --tp-size 2", "llama-server -m m.gguf"])
def test_no_value_of_a_playbook_is_left_out_in_silence(start, line):  # noqa: F811
    campaign = start(line)
    plan = plan_of(campaign)
    tried = {setting for action in campaign.state.actions for setting in action.settings.items()}
    skipped = [(skip["key"], skip["value"]) for skip in plan["skipped"]]
    assert len(skipped) == len(set(skipped))
    for entry in playbook.load(campaign.state.survey.engine):
        assert entry.key in {key for key, _ in (*tried, *skipped)}
        for option in entry.values:
            if not str(option.value).startswith("$"):
                assert (entry.key, option.value) in {*tried, *skipped}


def test_each_skipped_value_has_its_own_reason(start):  # noqa: F811
    plan = plan_of(start(f"{VLLM} --enable-prefix-caching", goal=Goal(frozen=("--kv-cache-dtype",))))
    expected = {
        "--kv-cache-dtype fp8": "frozen",
        "--tensor-parallel-size 4": "device_count",
        "--speculative-config.method ngram": "input",
        "--speculative-config.method mtp": "condition",  # a dataset would not bring it
        "--enable-chunked-prefill": "in_force",
        "--enable-prefix-caching": "in_force",  # though the playbook would want a dataset for it
        "VLLM_ROCM_USE_AITER=1": "condition",
    }
    assert expected.items() <= rules(plan).items()
    assert "--speculative-config.method ngram" in " ".join(names(plan_of(start(VLLM, dataset="d.jsonl"))["actions"]))


def test_an_action_that_the_profile_opens_says_what_it_waits_for(start):  # noqa: F811
    plan = plan_of(start(VLLM))
    waits = {action["name"]: action["waits_for"] for action in plan["actions"]}
    assert waits["without --enforce-eager"] is None
    assert waits["--block-size 32"] == {"target": "attention", "symptom": None, "share": 0.1}
    assert "--block-size 32  [waits to see if attention takes 10% of the time]" in "\n".join(plan_lines(plan))


def test_a_goal_that_chooses_its_loads_still_gets_actions_and_a_caveat(start):  # noqa: F811
    plan = plan_of(start(VLLM, goal=Goal(metric="capacity", limits={"tpot_p95": 0.05})))
    assert plan["actions"]
    assert "the first launch shows which loads" in " ".join(plan["notes"])


def test_earlier_campaigns_put_gains_first_and_rule_out_what_failed():
    plan = plan_of(Campaign(typical_world()), simulate(name="earlier").state)
    assert names(plan["actions"])[0] == "--batch 32"
    assert rules(plan).items() >= {("--graphs on", "risk"), ("--precision low", "risk")}
    assert plan["knowledge"] == {"earlier": 1}


def wide_world(**budget):
    world = typical_world()
    world.knobs |= {f"--knob-{number}": ["a", "b", "c"] for number in range(6)}
    world.noise = 0.003
    world.options = {"budget": Budget(**budget)}
    return world


@pytest.mark.parametrize(
    ("budget", "limited_by"), [({"time": 1200, "launches": 40}, "time"), ({"time": 9000, "launches": 16}, "launches")]
)
def test_the_budget_buys_what_the_run_then_spends(budget, limited_by):
    run = simulate(wide_world(**budget), name="earlier").state
    bought = plan_of(Campaign(wide_world(**budget)), run)["budget"]
    purposes = [trial.order.purpose for trial in run.trials]
    assert (bought["launch_seconds"], bought["timed_in"], bought["same_setup"]) == (60, "earlier", True)
    assert bought["limited_by"] == limited_by
    assert bought["calibration"] == purposes.count("calibrate")
    assert bought["launches"] == pytest.approx(run.launches, abs=1)
    assert bought["search"] == pytest.approx(purposes.count("screen") + purposes.count("check"), abs=2)


def test_another_devices_launch_time_is_not_borrowed():
    elsewhere = typical_world()
    elsewhere.hardware = "H100"
    earlier = Campaign(elsewhere).run(until=calibrations).state
    plan = plan_of(Campaign(typical_world()), earlier)
    assert plan["budget"]["launch_seconds"] is None
    assert "unknown until the first" in "\n".join(plan_lines(plan))


@pytest.mark.parametrize(("budget", "field"), [({"time": 300}, "time"), ({"time": 9000, "launches": 5}, "launches")])
def test_a_budget_too_small_to_prove_anything_is_said_to_be(budget, field):
    earlier = Campaign(typical_world()).run(until=calibrations).state
    plan = plan_of(Campaign(wide_world(**budget)), earlier)
    assert f"too little to try a change and prove it: raise budget.{field}" in "\n".join(plan_lines(plan))


def test_a_run_names_what_it_is_offered():
    state = Campaign(typical_world()).run(until=lambda state: state.offers).state
    lines = list(offer_lines(state.offers[0], []))
    assert lines[:2] == ["The playbook suggests 6 changes:", "  --batch 16, --batch 32"]
    assert not list(offer_lines(state.offers[0], state.actions))


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a campaign file, beside programs that record their arguments and print a help."""
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))
    for name in ("vllm", "docker", "serve.sh", "stop.sh"):
        script = f'#!/bin/sh\necho {name} "$@" >> {tmp_path}/calls\necho "  --enforce-eager, --no-enforce-eager"\n'
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "calls").touch()

    def write(**serve):
        (tmp_path / "c.json").write_text(json.dumps({"serve": serve, "knobs": KNOBS}))
        return tmp_path / "c.json"

    return write


@pytest.mark.parametrize(
    ("serve", "survey"),
    [
        ({"command": "vllm serve m", "stop": "stop.sh"}, "fresh"),
        ({"command": "docker run --name mine --net host vllm/vllm-openai m", "stop": "docker rm -f mine"}, "fresh"),
        ({"command": "docker run --name mine --net host vllm/vllm-openai m", "stop": "stop.sh"}, "none"),
        ({"command": "serve.sh", "engine": "vllm", "stop": "stop.sh"}, "none"),
        ({"command": "serve.sh --port {port}"}, "fresh"),
    ],
)
def test_nothing_is_run_that_could_start_or_stop_a_server(write, tmp_path, serve, survey):
    plan = make_plan(campaign_file.load(write(**serve)), use_knowledge=True)
    assert plan["survey"] == survey
    assert "--batch 16" in names(plan["actions"])
    assert {"serve.sh", "stop.sh", "mine"}.isdisjoint((tmp_path / "calls").read_text().split())
    assert ("was not asked" in " ".join(plan["notes"])) == (survey == "none")


def test_a_wrapper_is_planned_with_the_flags_that_an_earlier_campaign_found(write, tmp_path):
    direct = surveying.on_this_host(campaign_file.load(write(command="vllm serve m")).spec, {}, None).state
    spec = campaign_file.load(write(command="serve.sh", engine="vllm")).spec
    blind = surveying.on_this_host(spec, {}, None)
    earlier = blind.state.replace(id="earlier", surveyed=direct.surveyed)
    assert last_surveyed(spec, [outline(earlier), outline(direct)]) == "earlier"
    informed = surveying.on_this_host(spec, {}, earlier)
    assert (blind.origin, plan_for(blind, None, [])["skipped"]) == ("none", [])
    assert informed.campaign == "earlier"
    assert informed.state.survey.flag("--enforce-eager")
    assert "serve.sh" not in (tmp_path / "calls").read_text()


def test_a_pasted_secret_is_in_no_plan(write):
    file = write(command="VLLM_API_KEY=hunter2hunter2 vllm serve m --api-key swordfish-9000")
    done = arbor("plan", file, "--json")
    assert json.loads(done.stdout)["survey"] == "fresh"
    assert not [secret for secret in ("hunter2", "swordfish") if secret in done.stdout + done.stderr]


def test_check_takes_a_command_and_says_where_its_own_options_go(tmp_path):
    command = [sys.executable, "--port", "{port}"]
    checked = json.loads(arbor("check", "--json", "--budget", "5m", "--", *command).stdout)
    assert checked["budget"]["time"] == "5m"
    assert "arbor plan --budget 30m --" in arbor("plan", *command, code=2).stderr


def test_a_fleets_plan_has_what_the_last_campaign_found(tmp_path, monkeypatch, nats_server):
    knobs = [{"flag": "--batch", "values": [8, 64]}]
    file = tmp_path / "c.json"
    file.write_text(json.dumps({"serve": {"command": "server --port {port}", "engine": "custom"}, "knobs": knobs}))
    with Deployment(tmp_path) as deployment:
        monkeypatch.setenv("ARBOR_CREDENTIALS", str(deployment.enroll("operator")))
        blind = ask("plan", file)
        asyncio.run(store_calibrated_campaign(deployment))
        informed = ask("plan", file)
    assert (blind["survey"], blind["devices"], blind["budget"]["launch_seconds"]) == ("none", [], None)
    assert (informed["surveyed_in"], informed["budget"]["launch_seconds"]) == ("earlier", 60)
    assert names(informed["actions"]) == ["--batch 64"]  # the survey shows that 8 is in force


async def store_calibrated_campaign(deployment):
    identities = {role: fleet.load(deployment.enroll(role, f"the-{role}")).identity for role in ROLES}
    entries = Campaign(typical_world()).run(until=calibrations).entries
    async with deployment.owner() as connection:
        await publish(connection, sign_as_campaign("earlier", entries, identities))
