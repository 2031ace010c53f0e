"""A timed run with fewer requests than the workload's, by number or by time."""

import json
from types import SimpleNamespace

import pytest

from arbor_cli.commands.exports.verification import recipe
from arbor_cli.commands.exports.verification.measuring import Verification
from arbor_profiler.accuracy import probe
from arbor_schemas.datasets import Conversation, Prompts
from arbor_schemas.events import ResultProposed
from arbor_schemas.spec import Workload
from tests.support.script import GAIN, add_node, launch
from tests.support.sim import Campaign
from tests.support.world import World

ROWS = {"prompts": Prompts(rows=tuple(Conversation.from_prompt(f"Row {number} of many") for number in range(100)))}
VARIED = {"requests": 40, "output_tokens": (2, 9), "sweep": (2,)}


def work(run):
    return run.prompts, run.cacheable, [sample.asked for sample in run.samples], len(run.usage.memory)


@pytest.mark.parametrize(
    ("workload", "least"),
    [({"concurrency": 1}, 4), ({"concurrency": 6}, 6), ({"rate": 5}, 8), ({"rate": 5, "requests": 3}, 3)],
)
def test_the_least_load_is_one_full_wave(workload, least):
    assert Workload(**workload).min_requests == least


@pytest.mark.parametrize("inputs", [{}, ROWS], ids=["generated", "dataset"])
async def test_fewer_requests_leave_the_sweep_as_it_was(bench, inputs):
    spec = bench.spec(workload=VARIED)
    full, light = [await bench.run(spec, inputs=inputs, sweep=True, requests=requests) for requests in (None, 9)]
    assert [len(run.samples) for run in (*full.runs, *light.runs)] == [40, 8, 9, 8]
    assert full.runs[1].prompts == light.runs[1].prompts


@pytest.mark.parametrize(
    ("workload", "inputs", "seconds", "sent"),
    [
        ({"concurrency": 6}, ROWS, 0, [6]),
        ({"concurrency": 1}, {}, 0, [4]),
        ({"concurrency": 2, "requests": 2000}, {}, 0.2, range(4, 2000)),
        ({"rate": 100}, ROWS, 0, [8]),
        ({"rate": 100}, {}, 0.2, range(9, 40)),
        ({"concurrency": 6}, {}, 600, [40]),
    ],
)
async def test_a_run_that_stops_sending_is_like_one_of_that_many_requests(bench, workload, inputs, seconds, sent):
    spec = bench.spec(workload=VARIED | workload)
    cut = await bench.run(spec, inputs=inputs, sweep=True, send_seconds=seconds)
    assert cut.failure is None and len(cut.runs[0].samples) in sent
    assert not any(sample.error for sample in cut.runs[0].samples)
    counted = await bench.run(spec, inputs=inputs, sweep=True, requests=len(cut.runs[0].samples))
    assert list(map(work, cut.runs)) == list(map(work, counted.runs))


async def test_a_launch_for_a_profile_alone_gets_the_lighter_load_too(bench):
    journal = bench.folder / "journal"
    wrapper = ("sh", "-c", 'shift; exec "$@"', "sh", "{output}", "{command}")
    await bench.run(bench.spec("--journal", str(journal), profile=wrapper), purpose="profile", requests=9)
    assert len(journal.read_text().splitlines()) == 1 + 9 + 3  # with the warm-up, and those sent alone


@pytest.mark.parametrize(("own", "sent"), [(False, 9), (True, 12)])
async def test_a_recipe_is_verified_under_its_own_load_unless_you_give_yours(bench, monkeypatch, own, sent):
    monkeypatch.setattr(probe, "PASSAGES", probe.PASSAGES[:1])  # only the timed load matters here
    spec = bench.spec(engine="custom")
    campaign = Campaign(World({"--batch": ["2", "8"]}, options={"serve": spec.serve, "workload": spec.workload}))
    launch(campaign, 0, "calibrate")
    node = add_node(campaign, {"--batch": "8"})
    trials = (launch(campaign, node, requests=9),)
    result = ResultProposed(proposal=0, node=node, trials=trials, gain=GAIN, stop_reason="converged")
    ledger = SimpleNamespace(state=campaign.state.replace(result=result))
    audit = SimpleNamespace(flaw=None, ledger=ledger, export=SimpleNamespace(artifacts={}))
    file = bench.folder / "own.json"
    file.write_text(json.dumps({"serve": {"command": spec.serve.command}, "workload": {"requests": 12}}))
    found = recipe.from_audit(audit, "export", file if own else None, 1)
    state = await Verification(found, bench.folder / "prepared", lambda *_: None).run()
    assert {len(trial.measurement.runs[0].samples) for trial in state.trials} == {sent}
