"""`arbor verify`, with the export of a simulated campaign and real launches of the simulated server."""

import asyncio
import json
import os
import pty
import subprocess
import sys

import pytest

from arbor_cli.commands import output
from arbor_cli.commands.exports.verification import recipe
from arbor_cli.commands.exports.verification.measuring import Verification
from arbor_cli.commands.exports.verification.verdict import judge
from arbor_eventstore.export import writing
from arbor_eventstore.export.audit import audit
from arbor_eventstore.export.reading import read
from arbor_profiler import jobs
from arbor_schemas.analysis import evidence
from arbor_schemas.events import HostSurveyed, TrialFinished
from arbor_schemas.measurements import Sample
from arbor_schemas.spec import Goal, Serve, Workload
from tests.services.profiler.bench import SERVER
from tests.support import script
from tests.support.frontiers import LOADS, SPECULATION, frontier_world
from tests.support.sim import Campaign, author, simulate
from tests.support.terminal import arbor, ask
from tests.support.world import World, each_sample

WORKLOAD = {"input_tokens": 8, "output_tokens": 8, "concurrency": 8, "requests": 8}


@pytest.fixture
def exported(tmp_path, monkeypatch):
    """Of a campaign that found this change to be a gain, whatever it does to the server here."""
    monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))

    def export(flag, values, gain=2):
        command = (*SERVER, "--port", "{port}", "--batch", "1", "--token-ms", "5", "--pid-dir", str(tmp_path / "pids"))
        workload = Workload(**WORKLOAD | {"input_tokens": (8, 8), "output_tokens": (8, 8)})
        options = {"serve": Serve(command=command, engine="custom"), "workload": workload}
        campaign = simulate(World({flag: values}, lambda s: gain ** (s[flag] == values[1]), options=options), 18)
        file = tmp_path / "sim.jsonl"
        output.save(writing.export("sim", campaign.entries, author("reader").identity), file)
        return file

    return export


def test_a_gain_that_is_still_there_holds(exported):
    found = ask("verify", exported("--batch", ["1", "8"]), "--yes", "--pairs", "5")
    assert found.keys() >= {"verdict", "reason", "gain", "kl", "claimed", "launches"}
    assert found["verdict"] == "holds" and found["gain"]["low"] > 1 and found["kl"] < 0.01
    assert found["claimed"]["ratio"] == pytest.approx(2, rel=0.1) and found["launches"] >= 12


@pytest.mark.parametrize(
    ("flag", "values", "verdict", "reason"),
    [
        ("--precision", ["high", "low"], "harmful", "accuracy: KL"),
        ("--removed", ["off", "on"], "crashed", "unrecognized arguments: --removed"),
    ],
)
def test_a_recipe_that_loses_accuracy_or_crashes_exits_1(exported, flag, values, verdict, reason):
    found = ask("verify", exported(flag, values), "--yes", "--pairs", "2", code=1)
    assert found["verdict"] == verdict and reason in found["reason"]


@pytest.mark.parametrize(("speed", "reason"), [(0.5, "slower than the original"), (1, "interval includes 1")])
def test_a_recipe_that_lost_its_gain_does_not_hold(speed, reason):
    campaign = Campaign(World({"--x": ["a", "b"]}, lambda s: speed if s["--x"] == "b" else 1))
    script.launch(campaign, 0, "calibrate")
    script.compare(campaign, script.add_node(campaign, {"--x": "b"}), pairs=4)
    verdict = judge(campaign.state)
    assert verdict.verdict == "no_gain" and reason in verdict.reason


def test_it_shows_the_commands_and_runs_nothing_unless_you_agree(exported, tmp_path):
    file = exported("--batch", ["1", "8"])
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n")
    for stdin, words in (terminal, "Run them?"), (subprocess.DEVNULL, "give --yes"):
        stderr = arbor("verify", file, stdin=stdin, code=2).stderr
        assert words in stderr and "--batch 1 --token-ms" in stderr and "--batch 8 --token-ms" in stderr
    assert not (tmp_path / "pids").exists()


def test_a_campaign_file_says_where_the_original_is_on_this_host(exported, tmp_path):
    command = [sys.executable, "-c", "exit('no such model')", "{port}"]
    own = tmp_path / "own.yaml"
    own.write_text(json.dumps({"serve": {"command": command}, "workload": WORKLOAD}))
    stderr = arbor("verify", exported("--batch", ["1", "8"]), "--with", own, "--yes", code=1).stderr
    assert "nothing could be measured here" in stderr and not (tmp_path / "pids").exists()


def test_a_recipe_that_breaks_a_latency_limit_does_not_hold():
    world = World({"--batch": ["1", "8"]}, lambda s: 2 ** (s["--batch"] == "8"))
    late = each_sample(lambda sample: sample._replace(first=sample.done * 0.99))
    world.fault = lambda _, trial: late if trial.settings else None
    state = simulate(world, 18).state
    state = state.replace(comparisons=state.comparisons[-1:])
    limited = state.spec.model_copy(update={"goal": Goal(limits={"ttft_p95": 0.25})})
    assert judge(state).verdict == "holds"
    assert "over the limit" in judge(state.replace(started=state.started.model_copy(update={"spec": limited}))).reason


@pytest.mark.parametrize("metric", ["capacity", "frontier"])
def test_a_recipe_whose_loads_arbor_chose_is_measured_at_such_loads(metric, tmp_path, monkeypatch):
    """The launches are simulated; their orders, the reviews and the verdict are real."""
    monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))
    goal = Goal(metric=metric, limits={"tpot_p95": 0.03})
    world = World({"--batch": ["1", "8"]}, lambda s: 1.5 ** (s["--batch"] == "8"), noise=0.003, options={"goal": goal})
    state = verified(world, tmp_path, monkeypatch)
    verdict = judge(state)
    assert {trial.verdict for trial in state.trials} == {"sound"}
    assert verdict.verdict == "holds" and "within TPOT p95 30 ms" in verdict.reason
    assert verdict.gain.ratio == pytest.approx(113 / 65 if metric == "capacity" else 1.5, rel=0.05)
    for new, old in evidence.pairs(state, state.comparisons[0]):
        assert (new.order.pattern, new.order.start_load) == (old.order.pattern, old.order.start_load)


@pytest.mark.parametrize(("draft_here", "expected"), [(SPECULATION, "holds"), (dict.fromkeys(LOADS, 0.5), "no_gain")])
def test_each_command_of_a_frontier_must_hold_at_its_own_loads(draft_here, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))
    state = verified(frontier_world(1.3, SPECULATION), tmp_path, monkeypatch, here=frontier_world(1.3, draft_here))
    assert [comparison.loads for comparison in state.comparisons] == [LOADS[:3], LOADS[3:]]
    assert judge(state).verdict == expected


def test_a_frontier_does_not_hold_by_a_gain_that_longer_answers_give(tmp_path, monkeypatch):
    """Most of a request is its wait for the first token, and the recipe's tokens are no faster."""
    monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))

    def natural_ends(settings, _):
        extra = 1 if settings["--fused"] == "on" else 0
        lengths = [tokens + extra for tokens in (4, 8, 12, 14)]
        samples = tuple(Sample(0, 10, 10 + 1e-5 * tokens, 16, tokens, 4 * tokens, 32) for tokens in lengths)

        def with_answers(runs):
            return tuple(run.model_copy(update={"samples": samples, "natural_ends": True}) for run in runs)

        return lambda launch: launch.model_copy(
            update={"runs": with_answers(launch.runs), "other_points": with_answers(launch.other_points)}
        )

    verdict = judge(verified(frontier_world(1.3), tmp_path, monkeypatch, here=frontier_world(fault=natural_ends)))
    assert verdict.gain.low > 1
    assert verdict.verdict == "harmful" and "could alone give" in verdict.reason


def verified(exported_world, tmp_path, monkeypatch, here=None):
    world = here or exported_world

    async def survey(*_):
        return HostSurveyed(survey=world.survey())

    async def measure(_, state, *__):
        trial = state.trials[-1]
        return TrialFinished(trial=trial.id, measurement=world.launch(state, trial, 0))

    monkeypatch.setattr(jobs, "survey", survey)
    monkeypatch.setattr(jobs, "measure", measure)
    monkeypatch.setattr(recipe.secrets, "randbits", lambda _: 7)
    file = tmp_path / "sim.jsonl"
    output.save(writing.export("sim", simulate(exported_world, 30).entries, author("reader").identity), file)
    found = recipe.from_audit(audit(read(str(file))), str(file), None, None)
    return asyncio.run(Verification(found, tmp_path, lambda *_: None).run())


def test_an_altered_export_and_one_without_a_recipe_are_refused(exported):
    file = exported("--batch", ["1", "8"])
    file.write_text(file.read_text().replace("--token-ms", "--other-ms"))
    assert "fails the audit at line 1" in arbor("verify", file, "--yes", code=1).stderr
    assert (
        "its campaign showed no gain" in arbor("verify", exported("--batch", ["1", "8"], 0.5), "--yes", code=2).stderr
    )
