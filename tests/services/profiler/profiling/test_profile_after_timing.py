"""A profile that is taken in the launch that was measured."""

import json

import pytest

from arbor_profiler import jobs
from arbor_profiler.engines import ENGINES
from arbor_schemas.datasets import Conversation, Prompts
from arbor_schemas.measurements import Measurement, Run
from arbor_schemas.profiles import Kernel, Profile
from arbor_schemas.protocol.signing import MAX_EVENT_BYTES
from tests.services.profiler.profiling.test_profiling import STUCK_PROFILER, WRITE, script

pytestmark = pytest.mark.usefixtures("scratch", "no_samplers")


def journaled_prompts(journal):
    return [json.loads(line) for line in journal.read_text().splitlines()]


async def test_the_profiler_starts_in_the_same_server_once_all_is_measured(bench, engine, monkeypatch):
    journal, before = bench.folder / "journal", []
    spec = bench.spec("--journal", str(journal), workload={"sweep": (1,)})
    await bench.run(spec, sweep=True, probe=True)
    measured = journaled_prompts(journal)
    journal.unlink()

    async def start(client, folder):
        before.extend(journaled_prompts(journal))

    engine({"--colour": "profiled"})
    monkeypatch.setattr(ENGINES["custom"], "start_profile", start)
    result = await bench.run(spec, sweep=True, probe=True, profile_above=0)
    assert (result.failure, len(result.runs), result.profile.source, len(bench.pids())) == (None, 2, "kineto", 2)
    assert sorted(before[:-3]) == sorted(measured)  # and then three requests alone, but not the workload again
    assert sum(result.profile.phases.values()) == pytest.approx(1)
    assert result.reference and result.profile_seconds > 0
    assert b"--colour profiled" in bench.data[result.log] and "--colour" not in result.command.words


@pytest.mark.parametrize("rows", [0, 3, 200], ids=["one word each", "few rows", "many rows"])
async def test_profiling_traffic_repeats_no_prompt_that_was_timed(bench, engine, rows):
    engine({})
    journal = bench.folder / "journal"
    spec = bench.spec("--journal", str(journal), workload={"sweep": (1, 2), "input_tokens": (1, 1)})
    inputs = {"prompts": Prompts(rows=tuple(Conversation.from_prompt(f"Row {n}") for n in range(rows)))} if rows else {}
    await bench.run(spec, inputs=inputs, sweep=True, requests=10, profile_above=0)
    timed, later = journaled_prompts(journal)[1:27], journaled_prompts(journal)[27:]
    assert len(later) > 3 and not set(timed) & set(later)


async def test_a_score_under_the_threshold_earns_no_profile(bench, engine):
    engine({"--colour": "profiled"})
    result = await bench.run(bench.spec(), purpose="screen", profile_above=1e12)
    assert (result.failure, result.profile, result.profile_seconds, len(result.runs)) == (None, None, 0, 1)


@pytest.mark.parametrize(
    ("flags", "command", "reason"),
    [
        ((), script("sys.exit('error: not permitted')", "{output}"), "not permitted"),
        ((), script("os.kill(int(sys.argv[1]), 9); time.sleep(600)", "{pid}"), "signal 9"),
        (("--crash-at", "18"), None, "exited with code 1"),
    ],
    ids=["the profiler fails", "the server is killed", "the server dies before the phases"],
)
async def test_trouble_during_the_profile_is_only_a_note(bench, engine, flags, command, reason):
    engine({"--colour": "profiled"} if flags else None)
    result = await bench.run(bench.spec(*flags, profile=command), profile_above=0)
    assert (result.failure, len(bench.pids())) == (None, 1)
    assert [sample.error for sample in result.runs[0].samples] == [None] * 16
    assert reason in result.profile.note and result.profile_seconds > 0


async def test_running_out_of_time_during_the_profile_is_only_a_note(bench, run_out_of_time):
    result = await run_out_of_time(bench.run(bench.spec(profile=STUCK_PROFILER), profile_above=0))
    assert (result.failure, len(bench.pids())) == (None, 1)
    assert [sample.error for sample in result.runs[0].samples] == [None] * 16
    assert "ran out" in result.profile.note and result.profile_seconds > 0


@pytest.mark.parametrize("at", [1, 5, 20], ids=["start", "load", "probe"])
async def test_an_original_that_fails_with_the_profilers_flags_is_launched_again_without(bench, engine, at):
    engine({"--crash-at": str(at)})
    result = await bench.run(bench.spec(), probe=True, profile_above=0)
    assert (result.failure, len(result.runs), len(bench.pids())) == (None, 1, 2)
    assert [sample.error for sample in result.runs[0].samples] == [None] * 16
    assert "torch.profiler failed: the server exited" in result.profile.note and result.profile.phases
    assert b"out of memory" not in bench.data[result.log]


@pytest.mark.parametrize(
    ("purpose", "added", "launches"),
    [("screen", {"--colour": "x"}, 1), ("calibrate", {}, 1), ("calibrate", {"--colour": "x"}, 2)],
)
async def test_a_server_that_fails_before_it_is_measured_fails_the_trial(bench, engine, purpose, added, launches):
    engine(added)
    result = await bench.run(bench.spec("--mode", "crash-load"), purpose=purpose, profile_above=0)
    assert (result.failure.stage, result.failure.kind, result.profile) == ("load", "exit", None)
    assert (len(bench.pids()), len(result.runs)) == (launches, 1)


async def test_a_wrapping_profiler_stays_out_of_a_timed_launch(bench, engine):
    engine({"--colour": "profiled"})
    command = script(f"subprocess.run(sys.argv[2:]); {WRITE}", "{output}", "{command}")
    result = await bench.run(bench.spec(profile=command), profile_above=0)
    assert (result.failure, result.profile, len(result.runs)) == (None, None, 1)
    assert b"--colour" not in bench.data[result.log]


def test_a_profile_gives_way_to_the_samples_in_a_full_event():
    kernel = Kernel(name="k" * 300, total_us=1, count=1, share=1, category="gemm")
    profile = Profile(source="perf", kernels=(kernel,) * 40, categories={"gemm": 1})
    run = Run(concurrency=1, prompts="x" * (MAX_EVENT_BYTES - 8000), samples=())
    fitted = jobs.fit_in_event(Measurement(runs=(run,), profile=profile))
    assert (fitted.failure, fitted.runs, fitted.profile.categories) == (None, (run,), {"gemm": 1})
