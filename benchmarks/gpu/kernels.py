"""The engine against transformers, the Triton kernel against torch, and a real trace through `arbor profile`."""

import math
import shutil

from benchmarks.gpu.bench import PROGRAMS, Bench
from benchmarks.gpu.results import Result, Results, skipped, verdict

_MAX_KERNEL_ERROR = 1e-4
_MAX_LOGPROB_ERROR = 5e-3
_TOTAL_TOLERANCE = 0.05
_MIN_SHARE_RECORDED = 0.9  # the profiler can miss the kernels of its first moments


def check_model(bench: Bench) -> Results:
    how = "with a CUDA graph" if bench.gpu else "on the CPU"
    yield _compare(bench, "model", how, patched=False)


def check_triton(bench: Bench) -> Results:
    how = "compiled, with a CUDA graph" if bench.gpu else "in Triton's interpreter"
    yield _compare(bench, "triton", how, patched=True)


def _compare(bench: Bench, name: str, how: str, patched: bool) -> Result:
    engine = bench.copy_engine(f"{name}-engine")
    if patched:
        shutil.copyfile(PROGRAMS / "triton_norm.py", engine / "norm.py")
    errors = bench.program("compare.py", engine, bench.model)
    return verdict(
        name,
        errors["kernel"] < _MAX_KERNEL_ERROR and errors["logprobs"] < _MAX_LOGPROB_ERROR,
        f"{how}: RMSNorm is within {errors['kernel']:.1e} of torch's, "
        f"and the logprobs are within {errors['logprobs']:.1e} of transformers'",
    )


def check_trace(bench: Bench) -> Results:
    trace = bench.folder / "trace.json"
    recorded = bench.program("record_trace.py", bench.copy_engine("trace-engine"), bench.model, trace)
    profile = bench.arbor("profile", trace)
    shares = ", ".join(f"{name} {share:.0%}" for name, share in profile["categories"].items())
    yield verdict(
        "trace",
        profile["source"] == ("kineto" if bench.gpu else "kineto-cpu")
        and math.isclose(profile["total_us"], recorded["total_us"], rel_tol=_TOTAL_TOLERANCE)
        and {"gemm", "attention", "activation"} <= profile["categories"].keys(),
        f"{profile['source']}: {profile['total_us']:,.0f} us, and torch counts {recorded['total_us']:,.0f}; {shares}",
    )
    if not bench.gpu:
        yield skipped("graphs", bench.why_no_gpu)
        return
    # Each layer runs SiLU once, and only inside the graph.
    seen = sum(kernel["count"] for kernel in profile["kernels"] if "silu" in kernel["name"].lower())
    expected = recorded["layers_run"]
    yield verdict(
        "graphs",
        recorded["graph_launches"] > 0 and _MIN_SHARE_RECORDED * expected <= seen <= expected,
        f"Arbor counts {seen} of the {expected} SiLU kernels in {recorded['graph_launches']} graph launches. "
        + profile["note"],
    )
