import socket
import sys

import pytest

from arbor_profiler.survey import survey
from arbor_profiler.trial import Job, measure
from arbor_schemas.analysis import metrics
from tests.services.profiler.bench import SERVER
from tests.services.profiler.gpu_host import POOL, order


async def test_a_trial_times_the_workload_and_then_the_sweep(bench):
    result = await bench.run(bench.spec(workload={"sweep": (1, 6)}), {"--batch": "8", "env:FUSED": "on"}, sweep=True)
    assert result.failure is None
    assert [(run.concurrency, len(run.samples)) for run in result.runs] == [(8, 16), (1, 8), (6, 12)]
    assert len({run.prompts for run in result.runs}) == 3
    for sample in result.runs[0].samples:
        assert (sample.tokens, sample.prompt_tokens, sample.chars, sample.error) == (16, 32, 64, None)
        assert sample.sent <= sample.first <= sample.done
    assert (result.context, result.command.env) == (4096, {"FUSED": "on"})
    assert b"--batch 8" in bench.data[result.log]


async def test_chat_at_a_rate_works_on_a_server_that_refuses_ignore_eos(bench):
    workload = {"api": "chat", "concurrency": None, "rate": 200, "output_tokens": (2, 9)}
    result = await bench.run(bench.spec("--strict", workload=workload), probe=True)
    assert (result.failure, result.runs[0].concurrency, metrics.success_rate(result.runs[0])) == (None, None, 1)
    assert all(sample.chars == 4 * sample.asked for sample in result.runs[0].samples)
    assert result.reference in bench.data


async def test_requests_go_through_no_proxy(bench, monkeypatch):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # without listening, so it would refuse every request
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        result = await bench.run(bench.spec(workload={"requests": 1}, ready_timeout=30))
    assert result.failure is None


async def test_a_clear_loss_skips_the_sweep_and_the_probe(bench):
    result = await bench.run(bench.spec(workload={"sweep": (1,)}), sweep=True, probe=True, floor=1e12)
    assert (len(result.runs), result.reference, result.failure) == (1, None, None)


@pytest.mark.parametrize(
    ("mode", "error"),
    [
        ("error-stream", "stream error: context size has been exceeded"),
        ("cut-stream", "ended early"),
        ("no-usage", "no usage"),
    ],
)
async def test_a_spoilt_stream_is_a_failed_request(bench, mode, error):
    result = await bench.run(bench.spec("--mode", mode))
    assert [sample.error for sample in result.runs[0].samples if sample.error] == [error] * 3


@pytest.mark.parametrize(("mode", "stage"), [("crash-start", "start"), ("crash-load", "load")])
async def test_a_crash_is_reported_with_its_cause(bench, mode, stage):
    result = await bench.run(bench.spec("--mode", mode, "--child"), seconds=10 if stage == "start" else 20)
    assert (result.failure.stage, result.failure.kind, result.failure.exit_code) == (stage, "exit", 1)
    assert any("out of memory" in line for line in result.failure.log_tail)
    assert any(sample.error for run in result.runs for sample in run.samples) == (stage == "load")
    assert not bench.survivors()


async def test_a_hang_under_load_ends_the_run_at_the_first_timeout(bench):
    result = await bench.run(bench.spec("--mode", "hang-load", workload={"request_timeout": 1, "requests": 500}))
    assert (result.failure.stage, result.failure.kind) == ("load", "timeout")
    assert len(result.runs[0].samples) < 30


async def test_a_hang_at_the_start_meets_the_nearer_limit(bench):
    late = await bench.run(bench.spec("--mode", "hang-start", ready_timeout=0.3))
    spent = await bench.run(bench.spec("--mode", "hang-start"), seconds=0.3)
    assert [(r.failure.stage, r.failure.kind) for r in (late, spent)] == [("start", "timeout"), ("start", "budget")]
    assert not bench.survivors()


async def test_a_missing_program_and_a_signal_are_named(bench):
    missing = await bench.run(bench.spec(command=(str(bench.folder / "absent"), "{port}")))
    killed = await bench.run(bench.spec(command=(sys.executable, "-c", "import os; os.kill(os.getpid(), 9)", "{port}")))
    assert "cannot run" in missing.failure.log_tail[0]
    assert killed.failure.exit_code == -9


async def test_a_key_is_used_and_never_recorded(bench, monkeypatch):
    monkeypatch.setenv("PASS", "open-sesame")
    result = await bench.run(bench.spec("--api-key", "${PASS}", "--mode", "shed"), probe=True)
    assert {sample.error for sample in result.runs[0].samples} == {None, "HTTP 429: too busy for the holder of ${PASS}"}
    assert "${PASS}" in result.command.words and "${PASS}" in result.failure.message
    assert "open-sesame" not in result.model_dump_json() + bench.data[result.log].decode()


async def test_the_users_own_port_is_left_free_and_handed_back(bench):
    result = await bench.run(bench.spec(command=(*SERVER, "--port=1")))
    assert (result.failure, result.command.words[-1]) == (None, "--port=1")
    assert b"--port=1\n" not in bench.data[result.log]


@pytest.mark.parametrize("logprobs", ["20", "5", "0"])
async def test_the_probe_tells_a_damaged_model_from_a_faster_one(bench, logprobs):
    spec = bench.spec("--max-logprobs", logprobs, workload={"requests": 1})
    reference = (await bench.run(spec, probe=True)).reference
    same = (await bench.run(spec, {"--batch": "8"}, reference, probe=True)).probe
    damaged = (await bench.run(spec, {"--precision": "low"}, reference, probe=True)).probe
    assert same.compared > 150 and same.differed == 0
    assert damaged.differed > damaged.compared / 5
    if logprobs == "0":
        assert metrics.kl_divergence(damaged) is None
    else:
        assert metrics.kl_divergence(same) < 1e-5 and metrics.kl_divergence(damaged) > 0.1
        assert same.decode_kl


async def test_a_server_sees_only_its_own_gpus_and_the_pasted_command_names_none(campaign, bench):
    spec = bench.spec()
    spec = bench.spec(command=("sh", "-c", 'echo "sees $CUDA_VISIBLE_DEVICES"; exec "$@"', "sh", *spec.serve.command))
    job = Job(spec, await survey(spec), order(campaign, 0).order, {}, devices=POOL[2:])
    measurement = await measure(job, bench, bench.folder)
    assert b"sees 2,3" in bench.data[measurement.log] and not measurement.command.env
