"""From a trace and a source tree to what a specialist reads."""

import os

import pytest

from arbor_common.claude.account import account
from arbor_common.claude.prompts import render
from arbor_orchestrator.ideas import ideas_prompt
from arbor_profiler.host import peaks
from arbor_profiler.profiling import hot_kernels, log_warnings, symbols, traces
from arbor_profiler.profiling.sources import SourceTree
from arbor_profiler.profiling.traces import categories, launches
from arbor_schemas import events as e
from arbor_schemas.profiles import Kernel, Profile, Roofline
from arbor_schemas.survey import Flag, Hardware
from arbor_schemas.views.briefs import brief, situation
from tests.services.profiler.profiling.test_traces import REAL, event, kineto
from tests.support.script import add_node, keep, launch, patchable_campaign, submit_patch

H100 = Hardware(kind="cuda", name="NVIDIA H100 80GB HBM3", peaks=peaks.published("NVIDIA H100 80GB HBM3", "sm90", 0))

# Stand-ins for the engines' trees, with only the names that the traces share with them.
TREES = {
    "vllm": {
        "v1/attention/ops/unified.py": "@triton.jit\ndef kernel_unified_attention_2d(\n",
        "model_executor/layers/experts.py": "def run():\n    out = matmul_ogs(x)\n",
        "model_executor/layers/quantization/mxfp4.py": "",
    },
    "sglang": {"srt/model_executor/cuda_graph_runner.py": ""},
    "llama.cpp": {
        "mmq.cuh": "template <int n>\n__launch_bounds__(8)\nstatic __global__ void mul_mat_q(int a) {}",
        "mmvq.cu": "static __global__ void mul_mat_vec_q(int a) {}",
    },
}
NONE = "There is no editable target"
# For each trace: its engine, its target, and a shape that was read from the file by other means.
EXPECTED = {
    "kineto_sglang_mi300x_decode_graph.json.gz": ("sglang", NONE, "replayed in a graph"),
    "kineto_vllm_b200_eager_nccl.json.gz": (
        "vllm",
        "The hottest is at model_executor/layers/quantization/mxfp4.py:889",
        "vllm::moe_forward(888x3072 BFloat16, 888x128 BFloat16), grid 8x342x1, block 576x1x1",
    ),
    "kineto_vllm_rocm_piecewise_graphs.json.gz": (
        "vllm",
        "The hottest is at v1/attention/ops/unified.py:2",
        "vllm::unified_attention_with_output(8192x64x64 BFloat16, 8192x8x64 BFloat16",
    ),
    "nsys_llamacpp_rtx3080_cuda_gpu_kern_sum.csv": ("llama.cpp", "The hottest is at mmq.cuh:3", "no tensor shapes"),
    "rocprof_llamacpp_results.stats.csv": ("llama.cpp", "The hottest is at mmq.cuh:3", "no tensor shapes"),
    "rocprofv3_llamacpp_decode_kernel_trace.csv": ("llama.cpp", "The hottest is at mmvq.cu:1", "grid "),
    "more/kineto_a100_nccl.json.gz": ("vllm", NONE, "record_param_comms, grid 8x1x1, block 544x1x1"),
    "more/kineto_qwen_h100.json.gz": ("vllm", NONE, "aten::mm(8944x1024 BFloat16, 1024x2816 BFloat16)"),
    "more/kineto_vllm_rocm_decode_full_graph.json.gz": (
        "vllm",
        "The hottest is at model_executor/layers/experts.py:2",
        "replayed in a graph",
    ),
    "more/rocprofv3_llamacpp_prefill_kernel_trace.csv": ("llama.cpp", "The hottest is at mmq.cuh:3", "grid "),
}
GPU_TRACES = sorted(str(file.relative_to(REAL)) for ending in ("*.gz", "*.csv") for file in REAL.rglob(ending))


def tree(folder, files, name="vllm", device="cuda"):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return SourceTree(folder, name, device)


def prompt(**fields):
    state = patchable_campaign().state
    return render("arbor_specialists.claude", "task", brief=brief(state, state.tasks[0]).model_copy(update=fields))


def with_survey(state, **fields):
    survey = state.survey.model_copy(update=fields)
    return state.replace(surveyed=state.surveyed.model_copy(update={"survey": survey}))


def read(tmp_path, *events):
    (tmp_path / "trace").write_text(kineto(*events))
    return traces.read(tmp_path / "trace")


def product(number, rows, microseconds, launch="cudaLaunchKernel"):
    inputs = {"Input Dims": [[rows, 4096], [4096, 4096]], "Input type": ["c10::BFloat16"] * 2}
    return [
        event("gemm", 0, microseconds, correlation=100 + number, grid=[4, 1, 1]),
        event(launch, 10 * number + 1, 1, "cuda_runtime", correlation=100 + number, **{"External id": number}),
        event("aten::mm", 10 * number, 5, "cpu_op", **inputs, **{"External id": number}),
    ]


@pytest.mark.parametrize("name", GPU_TRACES)
def test_the_brief_for_a_real_trace_names_an_editable_target_or_says_that_there_is_none(name, tmp_path):
    engine, target, shape = EXPECTED[name]
    profile = hot_kernels.explain(traces.read(REAL / name), H100, tree(tmp_path, TREES[engine], engine))
    profile = profile.truncated(40, 300)
    text = prompt(engine=engine, hardware=H100, profile=profile)
    assert target in text and shape in text
    assert (NONE in text) == (target == NONE)
    assert "\n11. " not in text and len(text) < 12_000
    assert len(profile.model_dump_json()) < 35_000


def test_shapes_are_joined_in_any_order_and_a_graph_borrows_none(tmp_path):
    events = [*product(1, 8, 20), *product(2, 8, 20), *product(3, 512, 30), *product(4, 9, 5, "cudaGraphLaunch")]
    (kernel,) = read(tmp_path, *events).kernels
    assert [(shape.dims[:1], shape.count, shape.total_us, shape.in_graph) for shape in kernel.shapes] == [
        (((8, 4096),), 2, 40, False),
        (((512, 4096),), 1, 30, False),
        ((), 1, 5, True),
    ]
    assert read(tmp_path, *reversed(events)).kernels == (kernel,)


def test_a_long_trace_or_an_odd_event_costs_shapes_and_never_time(tmp_path, monkeypatch):
    monkeypatch.setattr(launches, "_MAX_ROWS", 2)
    odd = event("gemm", 0, 1, correlation=2**64 - 1, grid="wide")
    profile = read(tmp_path, odd, *(item for number in range(5) for item in product(number, 8, 20)))
    assert (profile.total_us, profile.kernels[0].shapes[0].count) == (101, 2)
    assert "shapes cover only a part" in profile.note


@pytest.mark.parametrize(
    ("rows", "microseconds", "expected"),
    [
        (8, 20, Roofline(reached=0.503, bound="memory")),  # 33.7 MB at 3.35 TB/s
        (4096, 200, Roofline(reached=0.695, bound="compute")),  # 137 GFLOP at 989 TFLOP/s
        (8, 5, None),  # faster than memory allows
    ],
)
def test_a_product_is_placed_under_the_roofline(tmp_path, rows, microseconds, expected):
    profile = read(tmp_path, *product(1, rows, microseconds))
    assert hot_kernels.explain(profile, H100, None).kernels[0].roofline == expected
    assert hot_kernels.explain(profile, Hardware(), None).kernels[0].roofline is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("void mul_mat_q<(ggml_type)2, 128>(char const*) [clone .kd]", ("mul_mat_q", "")),
        ("(anonymous namespace)::Tiles<block, float>::gemm4xN<4>", ("gemm4xN", "Tiles")),
        ("std::enable_if<(((8)>(0)))&&a::b<c>::d, void>::type vllm::norm<c, 8>(c*)", ("norm", "vllm")),
        ("_ZN5aiter10rms_kernelIDF16bEEvPT_", ("rms_kernel", "aiter")),
        ("compute_thread.isra.0", ("compute_thread", "")),
        ("[libgomp.so.1]", ("", "")),
    ],
)
def test_a_kernel_is_searched_for_by_its_own_name(name, expected):
    assert symbols.parse(name) == expected


def locate(source, name, library=""):
    (kernel,) = source.locate([Kernel(name=name, total_us=1, count=1, share=1, category="other", library=library)])
    return kernel.file or kernel.origin


def test_only_a_definition_in_the_right_scope_counts(tmp_path, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    files = {
        "arch/arm/dot.c": "void dot(int n) {}",
        "arch/x86/dot.c": "void dot(int n);\nvoid f() { if (dot(1)) {} }\nvoid dot(int n) {}\nvoid memcpy(int n) {}",
        "tiles.cpp": "class A {\n void gemm() {}\n};\nclass B {\n void gemm() {}\n};",
        "own.cu": "namespace own {\n__global__ void elementwise_kernel(int n) { at::native::f(); }\n}",
        "loop.py": "\ndef step():\n",
    }
    source = tree(tmp_path / "tree", files, device="cpu")
    (tmp_path / "outside.c").write_text("void linked() {}")
    (source.folder / "link.c").symlink_to(tmp_path / "outside.c")
    os.mkfifo(source.folder / "pipe.c")
    assert locate(source, "dot") == "arch/x86/dot.c:3"
    assert locate(source, "B<float>::gemm<4>") == "tiles.cpp:5"
    assert locate(source, "step (vllm/loop.py)") == locate(source, "Runner.step (vllm/loop.py:2)") == "loop.py:2"
    assert locate(source, "memcpy", "libc.so.6") == locate(source, "linked") == "binary"
    assert locate(source, "step (torch/loop.py)") == "binary"
    source.device = "cuda"
    assert locate(source, "void own::elementwise_kernel<4>(int)") == "own.cu:2"
    assert locate(source, "void at::native::elementwise_kernel<4>(int)") == "binary"
    assert locate(source, "triton_poi_fused_add_0") == "generated"


def test_warnings_about_speed_come_first_and_each_comes_once():
    log = [
        "INFO 01-02 03:04:05 [core.py:1] started",
        "0.00.512.345 W srv  init: no template",
        *(f"(Worker_TP{n} pid=7{n}) WARNING 01-02 03:04:05 [moe.py:9] Using default MoE config: E=8" for n in (0, 1)),
        "[2026-01-02 03:04:05 TP0] Falling back to Triton",
    ]
    assert log_warnings.find("\n".join(log)) == (
        "[moe.py:9] Using default MoE config: E=8",
        "Falling back to Triton",
        "srv init: no template",
    )


def test_a_campaign_without_a_source_says_that_nothing_is_editable():
    assert NONE in prompt(patchable=False)


def test_each_missing_config_is_named():
    lines = [f"Using default MoE config. Config file not found at /configs/E=8,N={size}.json" for size in (512, 768)]
    assert log_warnings.find("\n".join(lines * 2)) == tuple(lines)


def test_operators_on_a_cpu_have_their_shapes(tmp_path):
    (kernel,) = read(tmp_path, product(1, 8, 20)[-1], product(2, 8, 20)[-1]).kernels
    assert [(shape.dims, shape.count) for shape in kernel.shapes] == [(((8, 4096), (4096, 4096)), 2)]


def test_a_retry_is_told_why_the_last_attempt_failed():
    campaign = patchable_campaign()
    campaign.must("critic", e.PatchReviewed(task=submit_patch(campaign), objection="it skips a block"))
    state = campaign.run(until=lambda state: len(state.tasks) == 2).state
    retry = state.tasks[1].replace(opened=state.tasks[1].opened.model_copy(update={"retries": 0}))
    text = render("arbor_specialists.claude", "task", brief=brief(state, retry))
    assert "# The last attempt\nTask 0: the Critic refused its patch: it skips a block" in text
    assert "already has the last attempt's edits" in text


def test_the_brief_has_the_servers_variables_but_no_secret():
    state = patchable_campaign().state
    serve = state.spec.serve.model_copy(update={"env": {"OMP_NUM_THREADS": "4", "HF_TOKEN": "not-a-real-token"}})
    started = state.started.model_copy(update={"spec": state.spec.model_copy(update={"serve": serve})})
    assert brief(state.replace(started=started), state.tasks[0]).environment == {"OMP_NUM_THREADS": "4"}


def test_a_brief_says_once_what_became_of_each_change():
    campaign = patchable_campaign()
    for change in ({"--a": "1"}, {"--b": "1"}):
        launch(campaign, add_node(campaign, change))
    keep(campaign, {"--a": "1"})
    for change in ({}, {"--b": "1"}):
        launch(campaign, add_node(campaign, change))
    kept, tried = situation(campaign.state).attempts
    assert kept.startswith("--a 1: kept") and tried == "--b 1: open, not decided yet"


def test_a_brief_has_the_baselines_own_profile_or_says_that_it_is_older():
    campaign = patchable_campaign()
    screen = launch(campaign, add_node(campaign, {"--a": "1"}), profile_above=0)
    keep(campaign, {"--a": "1"})  # in another node than the one that was profiled
    own = situation(campaign.state)
    assert own.profile is campaign.state.trials[screen].measurement.profile is not None
    assert "earlier baseline" not in account(own)
    keep(campaign, {"--b": "1"})
    assert "earlier baseline's profile, from before these were kept: --b." in account(situation(campaign.state))


def test_a_model_without_a_name_gets_the_one_that_the_server_lists():
    state = patchable_campaign().state
    first = state.trials[0]
    state = state.with_trial(first.replace(measurement=first.measurement.model_copy(update={"listed_model": "tiny"})))
    assert situation(with_survey(state, model="")).model == "tiny"


def test_the_orchestrator_is_not_offered_a_frozen_flag():
    state = patchable_campaign().state
    flags = tuple(Flag(names=(f"--{name}",), takes_value=True, help=f"sets {name}") for name in ("a", "b", "c"))
    goal = state.spec.goal.model_copy(update={"frozen": ("--a", "--b=1")})
    started = state.started.model_copy(update={"spec": state.spec.model_copy(update={"goal": goal})})
    text = ideas_prompt(with_survey(state.replace(started=started), flags=flags))
    assert "sets a" not in text and "sets b" in text and "sets c" in text


def test_a_python_frame_is_found_by_its_line(tmp_path):
    text = "class A:\n  def forward(self):\n    pass\nclass B:\n  @wrap\n  def forward(self):\n    f(lambda: 1)\n"
    source = tree(tmp_path, {"model.py": text}, device="cpu")
    assert locate(source, "A.forward (vllm/model.py:2)") == "model.py:2"
    assert locate(source, "B.forward (vllm/model.py:5)") == "model.py:6"
    assert locate(source, "B.forward.<locals>.<lambda> (vllm/model.py:7)") == "model.py:7"
    assert locate(source, "<module> (vllm/model.py:1)") == "model.py:1"


def test_f16_dot_products_are_attentions_unless_the_model_may_have_f16_weights():
    shares = {"ggml_vec_dot_f16": 0.75, "ggml_vec_dot_q8_0_q8_0": 0.25}
    kernels = [Kernel(name=name, total_us=1, count=1, share=share, category="gemm") for name, share in shares.items()]
    profile = Profile(source="perf", kernels=kernels, categories={"gemm": 1})
    settled = categories.for_weights(profile, {"Q8_0": 1})
    assert list(settled.categories.items()) == [("attention", 0.75), ("gemm", 0.25)]
    assert [kernel.category for kernel in settled.kernels] == ["attention", "gemm"]
    for weights in ({"F16": 1}, {}):
        unsettled = categories.for_weights(profile, weights)
        assert unsettled.categories == {"gemm": 1} and "attention" in unsettled.note
