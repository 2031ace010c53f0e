import gzip
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from arbor_critic.root_cause.diagnosis import diagnose
from arbor_critic.root_cause.diagnosis.rules import _load

SAMPLES = Path(__file__).parents[5] / "shared/data/failures"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. If reserved memory is large try setting"
NCCL = "RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)"
GENERIC = "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}"
READY = "INFO:     Application startup complete."
SERVED = 'INFO:     127.0.0.1:5 - "POST /v1/completions HTTP/1.1" 200 OK'

MESSAGES = {
    "out_of_memory": [
        OOM,
        "RuntimeError: the attention workspace is too small for 8192 tokens",
        "ggml.c:1600: GGML_ASSERT(ctx->mem_buffer != NULL) failed",
        "E ggml_aligned_malloc: insufficient memory (attempted to allocate 87890.62 MB)",
        "  what():  vk::Device::allocateMemory: ErrorOutOfDeviceMemory",
        "error: Insufficient Memory (00000008:kIOGPUCommandBufferCallbackErrorOutOfMemory)",
        "RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.",
        "host:1:1 [0] include/alloc.h:178 NCCL WARN Cuda failure 'out of memory'",
        "ValueError: No available memory for the cache blocks. Try increasing `gpu_memory_utilization`.",
    ],
    "invalid_config": [
        "0.00.157.508 E llama_init_from_model: V cache quantization requires flash_attn",
        "0.00.156.311 E llama_init_from_model: failed to initialize the context: n_seq_max must be <= 256",
        "llama-context.cpp:90: GGML_ASSERT(cparams.n_threads > 0) failed",
        "ggml-backend.cpp:90: GGML_ASSERT(n_inputs < GGML_SCHED_MAX_SPLIT_INPUTS) failed",
        "/src/ggml/src/ggml-cuda/fattn.cu:90: fatal error",
        "RuntimeError: k_cache must have the same dtype as q",
        "RuntimeError: Unsupported block size: 48",
        "RuntimeError: no suitable kernel found for M=3, N=96, K=40",
        "AssertionError: page_size 3 with this cache",
        "vllm: error: unrecognized arguments: --fast",
        "ValueError: Total number of attention heads (14) must be divisible by tensor parallel size (4).",
        "  Value error, User-specified max_model_len (9000) is greater than the derived max_model_len (8192)",
        "AssertionError: Please set --disable-radix-cache; disabling it by hand is required",
    ],
    "unsupported_hardware": [
        "ValueError: Bfloat16 is only supported on GPUs with compute capability of at least 8.0.",
        "RuntimeError: FlashAttention only supports Ampere GPUs or newer.",
        'ValueError("type fp8e4nv not supported in this architecture. The supported fp8 dtypes are (fp8e5)")',
        "rocBLAS error: Cannot read /opt/rocm/lib/rocblas/library/TensileLibrary.dat: No such file or directory",
        "ggml_vulkan: device Vulkan0 does not support 16-bit storage.",
    ],
    "dependency": [
        "ModuleNotFoundError: No module named 'flashinfer'",
        "AttributeError: '_OpNamespace' '_C' object has no attribute 'rms_norm'",
        "./llama-server: /lib/libc.so.6: version `GLIBC_2.38' not found (required by ./llama-server)",
        "TypeError: plan() got an unexpected keyword argument 'q_data_type'",
    ],
    "build_error": [
        "RuntimeError: Failed to find C compiler. Please specify via CC environment variable.",
        "nvcc fatal   : Unsupported gpu architecture 'compute_120a'",
        "FileNotFoundError: [Errno 2] No such file or directory: 'ninja'",
        "RuntimeError: PassManager::run failed",
    ],
    "kernel_fault": [
        "  what():  CUDA error: an illegal memory access was encountered",
        "Memory access fault by GPU node-2 (Agent handle: 0x5) on address 0x7f. Reason: Unknown.",
        "  what():  vk::Queue::submit: ErrorDeviceLost",
        "RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasGemmEx`",
    ],
    "communication": [
        NCCL,
        "RuntimeError: Gloo connectFullMesh failed with [gloo/transport/tcp/pair.cc:144] no error",
        "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined.",
        "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:5",
    ],
    "hang": [
        "TimeoutError: RPC call to execute_model timed out.",
        "INFO 03-14 10:02:04 [shm_broadcast.py:466] No available shared memory broadcast block found in 60 seconds.",
    ],
    "environment": [
        "OSError: /home/a/.triton/cache/ab/launcher.so: file too short",
        "OSError: [Errno 28] No space left on device",
        "host:1:1 [0] misc/shmutils.cc:72 NCCL WARN Error: failed to extend /dev/shm/nccl-a to 9637892 bytes",
        "ERROR:    [Errno 98] error while attempting to bind on address ('0.0.0.0', 8000): address already in use",
        "RuntimeError: The NVIDIA driver on your system is too old (found version 11040).",
    ],
}


def cause(*lines, **ending):
    return diagnose(lines, **ending).cause


@pytest.mark.parametrize("prefix", ["", "(EngineCore pid=4) ERROR 03-14 10:02:51 [core.py:842] "])
@pytest.mark.parametrize(("expected", "line"), [(name, line) for name, lines in MESSAGES.items() for line in lines])
def test_the_cause_is_found_above_the_generic_last_line(expected, line, prefix):
    found = diagnose(["loading", prefix + line, GENERIC, "Killed"], exit_code=1)
    assert (found.cause, found.evidence[0]) == (expected, (prefix + line).strip())


@pytest.mark.parametrize(
    "line",
    [
        "WARNING 03-14 [_custom_ops.py:21] ImportError: libcuda.so.1: cannot open shared object file",
        "[2025-03-14 10:02:30] Ignore import error when loading a model: No module named 'timm'",
        "[2025-03-14 10:02:30 TP0] DeepGEMM is only supported on SM90 and later",
        "ggml_cuda_host_malloc: failed to allocate 512.00 MiB of pinned memory: out of memory",
        "If you run out of memory, decrease the batch size.",
        "1. set --mem-fraction-static lower when CUDA is out of memory",
        "[2025-03-14 10:02:30] server_args=ServerArgs(model_path='/out of memory', watchdog_timeout=300)",
        "Received request 7: prompt: 'Why does CUDA error: out of memory occur?'",
        '{"messages": [{"role": "user", "content": "Segmentation fault"}]}',
        '    raise ValueError("No available memory for the cache blocks")',
    ],
)
def test_warnings_advice_arguments_prompts_and_source_name_no_cause(line):
    assert cause(line, GENERIC, exit_code=1) == "unknown"
    assert cause(line, NCCL, exit_code=1) == "communication"


def test_a_root_outranks_its_consequences_in_either_order():
    assert cause(OOM, NCCL) == cause(NCCL, OOM) == "out_of_memory"
    assert cause(MESSAGES["invalid_config"][0], "Segmentation fault", exit_code=-11) == "invalid_config"
    assert cause("Fatal Python error: Segmentation fault", NCCL) == "kernel_fault"
    assert cause("RuntimeError: Connection closed by peer", "Rank 1 is dead. Exit code: -9") == "out_of_memory"


def test_an_unrecognised_exception_is_shown_and_its_consequences_are_not_blamed():
    found = diagnose(["KeyError: 'layers.0.weight'", "RuntimeError: Connection closed by peer"], exit_code=-11)
    assert (found.cause, found.evidence[0]) == ("unknown", "KeyError: 'layers.0.weight'")


def traceback(file, function, statement, exception, prefix=""):
    frames = ['  File "/env/vllm/config/vllm.py", line 1, in outer', "    inner()"]
    frames += [f'  File "/env/{file}", line 9, in {function}', f"    {statement}", "    ^^^^^^"]
    return [prefix + line for line in ("Traceback (most recent call last):", *frames, exception)]


@pytest.mark.parametrize("prefix", ["", "(EngineCore pid=4) ERROR 03-14 10:02:51 [core.py:842] "])
@pytest.mark.parametrize(
    ("expected", "file", "function", "statement", "exception"),
    [
        ("invalid_config", "sglang/srt/server_args.py", "check", "assert ok", "AssertionError"),
        ("invalid_config", "vllm/config/cache.py", "check", "raise ValueError(why)", "ValueError: pick one"),
        ("invalid_config", "vllm/layers/a.py", "__init__", "assert heads % tp_size == 0", "AssertionError"),
        ("invalid_config", "vllm/layers/a.py", "_verify_quant", "assert ok", "AssertionError: 3 and 4"),
        ("dependency", "vllm/config/model.py", "check", "import a", "ModuleNotFoundError: No module named 'a'"),
        ("environment", "torch/_inductor/codecache.py", "load", "pickle.load(file)", "EOFError: Ran out of input"),
        ("unknown", "vllm/layers/a.py", "forward", "assert residual is None", "AssertionError"),
    ],
)
def test_where_an_exception_was_raised_explains_it(expected, file, function, statement, exception, prefix):
    assert cause(*traceback(file, function, statement, exception, prefix), GENERIC, exit_code=1) == expected


def test_an_abort_counts_at_whatever_level_a_wrapper_logs_it():
    assert cause("[DEBUG] ggml.c:90: GGML_ASSERT(offset < size) failed") == "kernel_fault"


def test_a_bare_assertion_is_shown_with_its_condition():
    lines = traceback("vllm/layers/a.py", "__init__", "assert heads % tp_size == 0", "AssertionError")
    assert diagnose(lines).evidence == ("AssertionError", "assert heads % tp_size == 0")


def test_a_traceback_says_nothing_of_a_later_exception():
    survived = traceback("vllm/config/cache.py", "check", "load()", "KeyError: 'a'")
    assert cause(*survived, *["loading"] * 9, "AssertionError") == "unknown"


def test_what_the_server_survived_is_forgotten():
    assert diagnose([OOM, READY, SERVED], exit_code=0).evidence == ()
    assert cause(READY, OOM, *[SERVED] * 5, NCCL) == "communication"


def test_work_in_flight_does_not_excuse_a_crash():
    assert cause(READY, OOM, SERVED) == "out_of_memory"
    assert cause(READY, "Scheduler hit an exception:", OOM, *[SERVED] * 9) == "out_of_memory"


@pytest.mark.parametrize(
    ("code", "expected"),
    [(-11, "kernel_fault"), (132, "kernel_fault"), (-9, "out_of_memory"), (137, "out_of_memory"), (-15, "unknown")],
)
def test_a_signal_explains_a_silent_death(code, expected):
    assert cause("loading the weights", exit_code=code) == expected


def test_a_signal_that_explains_nothing_is_still_shown():
    assert diagnose(["loading"], exit_code=-15).evidence == ("The server died of SIGTERM",)


def test_a_kill_after_start_up_proves_nothing():
    assert cause(READY, SERVED, exit_code=-9) == "unknown"


def test_a_stall_is_a_hang_unless_the_log_explains_it():
    assert cause("loading the weights", exit_code=-9, stalled=True) == "hang"
    assert cause(READY, OOM, stalled=True) == "out_of_memory"


def test_a_log_that_only_waits_is_a_hang():
    waiting = ["srv  log_server_r: request: GET /health 127.0.0.1 503"] * 5
    assert cause(*waiting) == cause("INFO [pynccl.py:69] vLLM is using nccl==2.21.5") == "hang"
    assert cause(*waiting, READY) == cause(waiting[0]) == cause() == "unknown"


@pytest.mark.parametrize(
    "error",
    [
        'HTTP 400: {"error":{"message":"request (300 tokens) exceeds the available context size (256 tokens)"}}',
        'stream error: {"code":500,"message":"Context size has been exceeded.","type":"server_error"}',
    ],
)
def test_requests_that_do_not_fit_blame_the_settings(error):
    found = diagnose(["main: model loaded", "8.055.080 W srv          stop: cancel task, id_task = 0", error])
    assert (found.cause, found.blame, found.evidence) == ("invalid_config", "direction", (error,))


def test_an_argument_error_shows_the_flag_first():
    error = 'error while handling argument "--draft-max": the argument has been removed. use --spec-draft-n-max'
    assert diagnose([error, "usage:", "--draft, --draft-max N   the argument has been removed."]).evidence == (error,)


def test_evidence_is_short_printable_and_holds_the_message():
    noisy = f"50%\r{'.' * 100_000}\x1b[31mCUDA error:\x07 out of \x1b[0mmemory\udcff\u202e"
    found = diagnose([noisy, *(line for lines in MESSAGES.values() for line in lines)])
    assert "out of memory" in found.evidence[0]
    assert len(found.evidence) == 5
    assert all(line.isprintable() and len(line) <= 400 for line in found.evidence)


def test_memory_does_not_grow_with_the_log():
    cause(OOM)
    tracemalloc.start()
    found = diagnose(f"[rank{number}] {OOM}" for number in range(10_000)).cause
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == "out_of_memory"
    assert peak < 200_000


def test_rules_have_distinct_descriptions_since_findings_are_kept_under_them():
    descriptions = [rule["about"] for rule in _load("rules.yaml")]
    assert len(set(descriptions)) == len(descriptions)


@pytest.mark.skipif(not SAMPLES.exists(), reason="the sample of failures is not here")
@pytest.mark.parametrize("name", ["failures.jsonl", "missed.jsonl"])
def test_the_sample_of_public_failures(name):
    cases = [json.loads(line) for line in (SAMPLES / name).read_text().splitlines()]
    assert {case["id"]: cause(case["log"]) for case in cases} == {case["id"]: case["cause"] for case in cases}


def arbor(*words, given=b""):
    return subprocess.run([sys.executable, "-m", "arbor_cli", "diagnose", *words], input=given, capture_output=True)


def test_the_command_reads_gzip_from_a_pipe_with_bad_bytes_and_an_enormous_line():
    log = b"\xff\xfe\x00\n" + b"x" * 1_000_000 + b" CUDA out of memory\nKilled\n"
    found = json.loads(arbor("-", "--json", given=gzip.compress(log)).stdout)
    assert (found["cause"], found["blame"]) == ("out_of_memory", "direction")
    assert found["evidence"][0].endswith("CUDA out of memory")


def test_the_command_takes_a_file_and_an_exit_code(tmp_path):
    (tmp_path / "log").write_text("loading\n")
    assert arbor(tmp_path / "log", "--exit-code", "-11").stdout.startswith(b"cause: kernel_fault\n")


def test_a_missing_or_truncated_file_is_bad_input(tmp_path):
    for done in (arbor(tmp_path / "absent"), arbor("-", given=gzip.compress(b"loading\n")[:-9])):
        assert (done.returncode, done.stdout) == (2, b"")
        assert b"cannot read" in done.stderr
