import asyncio
import json
import shutil
import subprocess
import sys

import pytest

from arbor_cli import campaign_file
from arbor_profiler.profiling import phases
from arbor_schemas.errors import BadInput
from arbor_schemas.measurements import Sample
from arbor_schemas.spec import Serve, Spec, Workload
from tests.services.profiler.bench import until

pytestmark = pytest.mark.usefixtures("scratch")

WRITE = "open(sys.argv[1], 'w').writelines(f'main;gemm_{n}_{\"x\" * 400} {n}\\n' for n in range(1, 51))"


def script(code, *words):
    return (sys.executable, "-c", f"import os, subprocess, sys, time\n{code}", *words)


STUCK_PROFILER = script(f"{WRITE}; time.sleep(600)", "{output}", "{seconds}")


async def profiled(bench, spec, **order):
    result = await bench.run(spec, purpose="profile", **order)
    assert (result.failure, result.runs) == (None, ())
    assert sum(result.profile.phases.values()) == pytest.approx(1)
    return result.profile


def request(sent, first, done, prompt_tokens=100):
    return Sample(sent, first, done, 9, 9, 36, prompt_tokens)


def test_the_wait_beyond_a_lone_requests_prefill_is_queueing():
    loaded = [request(0, 5, 8, 200), Sample(0, 9, 9, 9, 0, 0, 0, error="timeout")]
    assert phases.shares(loaded, [request(0, 1, 2)]) == pytest.approx(
        {"queueing": 3 / 8, "prefill": 2 / 8, "decode": 3 / 8}
    )


def test_a_server_that_mostly_prefills_reads_so_at_any_concurrency():
    """It prefills 32 prompts for a second each, and then decodes them together for 8 s."""
    loaded = [request(0, number + 1, 40) for number in range(32)]
    assert phases.shares(loaded, [request(0, 1, 2)]) == pytest.approx({"queueing": 0, "prefill": 0.8, "decode": 0.2})


def test_the_wait_that_even_a_tiny_prompt_has_is_not_prefill():
    loaded = [request(0, 2, 10)] * 32
    shares = phases.shares(loaded, alone=[request(0, 1.01, 2)], tiny=[request(0, 1, 2, 2)])
    assert shares["prefill"] == pytest.approx(0.032)


def test_requests_that_wait_for_a_slot_are_queueing():
    loaded = [request(0, 10 * number + 0.1, 10 * number + 10) for number in range(4)]
    shares = phases.shares(loaded, [request(0, 0.1, 1)])
    assert shares["prefill"] == pytest.approx(0.01) and 0.45 < shares["queueing"] < 0.5


async def test_an_attaching_command_gets_the_servers_pid_and_its_kernels_are_cut_to_fit(bench):
    check = f"assert os.path.exists({str(bench.folder)!r} + '/pids/' + sys.argv[2]) and int(sys.argv[3])"
    profile = await profiled(bench, bench.spec(profile=script(f"{check}; {WRITE}", "{output}", "{pid}", "{seconds}")))
    assert (len(profile.kernels), len(profile.kernels[0].name), profile.kernels[0].count) == (40, 300, 50)
    assert profile.categories == {"gemm": pytest.approx(1)}


async def test_a_command_that_is_not_told_the_seconds_is_interrupted(bench):
    command = script(f"try: time.sleep(600)\nfinally: {WRITE}", "{output}/stacks")
    assert (await profiled(bench, bench.spec(profile=command))).source == "stacks"


async def test_a_wrapping_command_writes_its_trace_after_the_server_exits(bench):
    command = script(f"subprocess.run(sys.argv[2:]); time.sleep(0.2); {WRITE}", "{output}", "{command}")
    assert (await profiled(bench, bench.spec(profile=command))).source == "stacks"
    assert len(bench.pids()) == 1


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (script("sys.exit('error: not permitted')", "{output}"), "error: not permitted"),
        (script("sys.exit(3)", "{output}", "{command}"), "exited with code 3"),
        (script("open(sys.argv[1], 'w').write('{\"traceEvents\": [')", "{output}"), "truncated"),
        (script("os.kill(int(sys.argv[1]), 9); time.sleep(600)", "{pid}"), "signal 9"),
        (("absent-profiler", "{output}"), "cannot run absent-profiler"),
    ],
)
async def test_a_failing_profiler_leaves_the_phases_and_a_reason(bench, no_samplers, command, reason):
    profile = await profiled(bench, bench.spec(profile=command))
    assert profile.source == "phases"
    assert profile.note.startswith("serve.profile failed") and reason in profile.note


async def test_a_profiler_that_outlasts_the_trial_leaves_the_phases(bench, run_out_of_time):
    profile = await run_out_of_time(profiled(bench, bench.spec(profile=STUCK_PROFILER)))
    assert "ran out" in profile.note


async def test_a_cancelled_trial_leaves_nothing(bench, scratch):
    spec = bench.spec(profile=STUCK_PROFILER)
    trial = asyncio.create_task(bench.run(spec, purpose="profile"))
    await until(lambda: list(scratch.rglob("trace")))
    trial.cancel()
    with pytest.raises(asyncio.CancelledError):
        await trial
    assert bench.pids() and not bench.survivors()
    assert not list(scratch.iterdir())


async def test_a_server_that_fails_by_itself_fails_the_trial(bench):
    result = await bench.run(bench.spec("--mode", "crash-load"), purpose="profile")
    assert (result.failure.stage, result.failure.kind, result.profile) == ("profile", "exit", None)


async def test_the_engines_profiler_is_switched_on_for_this_launch_alone(bench, engine):
    engine({"--colour": "profiled"})
    result = await bench.run(bench.spec(), purpose="profile")
    assert (result.profile.source, result.profile.total_us) == ("kineto", 8)
    assert b"--colour profiled" in bench.data[result.log] and "--colour" not in result.command.words


async def test_a_server_that_refuses_its_profilers_settings_starts_without_them(bench, engine, no_samplers):
    engine({"--unheard-of": True})
    note = (await profiled(bench, bench.spec())).note
    assert "torch.profiler failed: the server exited" in note and "py-spy failed: it is not installed" in note


async def test_py_spy_sees_inside_a_python_server(bench):
    profile = await profiled(bench, bench.spec("--batch", "8", "--token-ms", "0"))
    if "Permission" in profile.note:
        pytest.skip(profile.note)
    assert profile.source == "stacks" and any("server.py" in kernel.name for kernel in profile.kernels)


async def test_py_spy_sees_an_engine_that_runs_beside_the_process_that_listens(bench, tmp_path):
    (tmp_path / "engine.py").write_text("def step():\n    while True:\n        pass\nstep()\n")
    server = bench.spec().serve.command
    command = ("sh", "-c", f'"$1" {tmp_path}/engine.py & "$@"', "sh", *server)
    profile = await profiled(bench, bench.spec(command=command))
    if "Permission" in profile.note:
        pytest.skip(profile.note)
    assert any("engine.py" in kernel.name for kernel in profile.kernels)


async def test_perf_finds_that_llama_server_multiplies_matrices(bench, llama_server, smol_model):
    if not shutil.which("perf") or subprocess.run(["perf", "stat", "-e", "cpu-clock", "true"]).returncode:
        pytest.skip("perf is missing, or not permitted")
    serve = Serve(command=(str(llama_server), "-m", str(smol_model), "-c", "2048", "-t", "1"))
    profile = await profiled(
        bench, Spec(serve=serve, workload=Workload(requests=1, input_tokens=(4, 4), output_tokens=(4, 4)))
    )
    assert profile.source == "perf" and profile.categories["gemm"] > 0


def campaign(folder, profile):
    file = folder / "campaign.json"
    file.write_text(json.dumps({"serve": {"command": "true {port}", "profile": profile}}))
    return campaign_file.load(file)


def test_the_campaigns_profiler_is_read_as_words_without_its_secrets(tmp_path):
    spec = campaign(tmp_path, "env --api-key hunter2hunter2 -o '{output}' {command}").spec
    assert spec.serve.profile[-2:] == ("{output}", "{command}") and "hunter2" not in spec.model_dump_json()
    assert campaign_file.as_file(spec)["serve"]["profile"].endswith("-o {output} {command}")


@pytest.mark.parametrize(
    "profile", ["env {pid}", "env {output} --run={command}", "env {output} {pid} {command}", "absent {output}"]
)
def test_a_profiler_command_that_cannot_work_is_refused(tmp_path, profile):
    with pytest.raises(BadInput, match=r"serve\.profile"):
        campaign(tmp_path, profile)


async def test_a_launch_records_the_model_that_the_server_lists(bench):
    assert (await bench.run(bench.spec())).listed_model not in ("", "default")
