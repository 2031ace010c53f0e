"""The settings that specialists suggest: each is tried, or rejected with a reason."""

import pytest

from arbor_schemas import events as e
from arbor_schemas.analysis.suggestions import MAX_SETTINGS, split
from arbor_schemas.spec import Serve
from arbor_schemas.survey import Flag, Survey
from tests.support.sim import Campaign
from tests.support.world import World

FLAGS = (Flag(names=("--compilation-config", "-cc")), Flag(names=("--speculative-config",)), Flag(names=("--port",)))
OTHER_FLAGS = (
    "--override-generation-config",
    "--default-chat-template-kwargs",
    "--json-model-override-args",
    "--additional-config",
    "--speculative-accept-threshold-single",
    "--top-k",
    "--speculative-eagle-topk",
)
FLAGS += tuple(Flag(names=(name,)) for name in OTHER_FLAGS)
ALLOCATOR = "PYTORCH_CUDA_ALLOC_CONF"


def state(sandbox=False, flags=FLAGS):
    serve = Serve(command=("server",), engine="custom", source="/engine", build=(("cmake", "--build", "build"),))
    surveyed = e.HostSurveyed(survey=Survey(engine="custom", flags=flags, sandbox=sandbox))
    return Campaign(World({}, options={"serve": serve})).state.replace(surveyed=surveyed)


@pytest.mark.parametrize(
    ("written", "tried"),
    [
        ({"CMAKE_CXX_FLAGS": "-O3 -mtune=native"}, {"build:CMAKE_CXX_FLAGS": "-O3 -mtune=native"}),
        ({"-DCMAKE_CXX_FLAGS=-mtune=native": True}, {"build:CMAKE_CXX_FLAGS": "-mtune=native"}),
        ({ALLOCATOR: "expandable_segments:True"}, {f"env:{ALLOCATOR}": "expandable_segments:True"}),
        ({"-cc.cudagraph_mode": "FULL"}, {"--compilation-config.cudagraph_mode": "FULL"}),
        ({"-cc.pass_config.fuse_norm_quant": True}, {"--compilation-config.pass_config.fuse_norm_quant": "true"}),
    ],
)
def test_tuning_settings_are_tried_however_they_are_written(written, tried):
    assert split(state(), written) == (tried, {})


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("--port", "1", "listens on"),
        ("--speculative-config.model", "other", "loads"),
        ("-cc.backend", "package.function", "Python object"),
        ("--missing", "1", "no flag --missing"),
        ("LD_PRELOAD", "library.so", "no sandbox"),
        ("CMAKE_CXX_FLAGS", "-fplugin=plugin.so", "no sandbox"),
        (ALLOCATOR, "/a/path", "no path"),
        ("patch:0", True, "not a setting"),
    ],
)
def test_an_unsafe_setting_is_rejected_with_its_reason(name, value, reason):
    accepted, rejected = split(state(), {name: value})
    assert not accepted and reason in rejected[name]


def test_a_server_whose_flags_are_unknown_takes_switches_and_numbers_in_the_sandbox():
    tuning = {"--continuous-batching": True, "--cb-max-batch-tokens": "256"}
    others = {"--trust-remote-code": True, "--top-k": "1", "--attn-implementation": "kernel"}
    accepted, rejected = split(state(sandbox=True, flags=()), tuning | others)
    assert (accepted, rejected.keys()) == (tuning, others.keys())
    assert not split(state(flags=()), tuning).accepted


@pytest.mark.parametrize(
    "name",
    [
        "--top_k",
        "--ignore_eos",
        "--default-temperature",
        "--greedy",
        "--no-do-sample",
        "TEMPERATURE",
        "SERVER_TOP_P",
        "CUDA_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
        "VLLM_PORT",
        "HF_TRUST_REMOTE_CODE",
        "VLLM_ALLOW_INSECURE_SERIALIZATION",
        "VLLM_SERVER_DEV_MODE",
        "VLLM_ALLOW_RUNTIME_LORA_UPDATING",
    ],
)
def test_a_number_may_not_change_the_sampling_the_devices_or_what_the_server_trusts(name):
    accepted, rejected = split(state(sandbox=True, flags=()), {name: "1"})
    assert not accepted and "`knobs`" in rejected[name]


def test_surplus_settings_are_rejected_and_not_dropped():
    accepted, rejected = split(state(sandbox=True), {f"V{number}": "1" for number in range(MAX_SETTINGS + 2)})
    assert (len(accepted), len(rejected)) == (MAX_SETTINGS, 2)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("--override-generation-config.top_k", "1"),
        ("--default-chat-template-kwargs.enable_thinking", "false"),
        ("--json-model-override-args.num_experts_per_tok", "4"),
        ("--speculative-config.rejection_sample_method", "synthetic"),
        ("--speculative-config.fly_window_size", "4"),
        ("--additional-config.anything", "1"),
        ("--speculative-accept-threshold-single", "0.1"),
        ("--top-k", "1"),
        ("SGLANG_SIMULATE_ACC_LEN", "4"),
        ("LLAMA_ARG_N_PREDICT", "4"),
        ("CMAKE_CXX_FLAGS", "-march=native -wrapper prog,arg"),
        ("CMAKE_CXX_FLAGS", "-Dfunction=other"),
        ("CMAKE_EXE_LINKER_FLAGS", "-lother"),
        ("CMAKE_CXX_COMPILER_LAUNCHER", "prog"),
        ("NVCC_APPEND_FLAGS", "-Dfunction=other"),
        ("LD_PRELOAD", "library.so"),
    ],
)
def test_a_sandbox_admits_nothing_that_changes_answers_or_names_code(name, value):
    accepted, rejected = split(state(sandbox=True), {name: value})
    assert not accepted and name in rejected


def test_a_sandbox_admits_switches_numbers_and_choices():
    settings = {
        "build:TILED": "ON",
        "build:CMAKE_BUILD_TYPE": "Release",
        "build:CMAKE_CXX_FLAGS": "-O3 -march=native",
        "env:TILE": "16",
        "env:VLLM_USE_FLASHINFER_SAMPLER": "1",
        "env:KERNEL_SUPPORTS_FP8": "1",
        "--speculative-config.num_speculative_tokens": "3",
        "--speculative-eagle-topk": "4",
    }
    assert split(state(sandbox=True), settings) == (settings, {})
