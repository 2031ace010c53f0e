"""Recorded steps, as a trace in the format of PyTorch's profiler."""

import gzip
import json

_MAX_STEPS = 400  # spread over the recording
_KERNELS = {  # for GEMMs, attention and all-reduce
    "nvidia": (
        "sm80_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x32",
        "void flash::flash_fwd_splitkv_kernel<Flash_fwd_kernel_traits<128, 64, 128, 4>>",
        "ncclDevKernel_AllReduce_Sum_bf16_RING_LL",
    ),
    "amd": (
        "Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT128x128x64",
        "void paged_attention_ll4mi_QKV_mfma16_kernel<__hip_bfloat16>",
        "ncclDevKernel_Generic_4",
    ),
}


def write(file, steps, vendor, time_scale):
    runtime = "cuda" if vendor == "nvidia" else "hip"
    microseconds = 1e6 * time_scale
    events = []
    start = 0.0
    for number, (cost, _) in enumerate(steps[:: 1 + len(steps) // _MAX_STEPS]):
        launch = f"{runtime}GraphLaunch" if cost.in_graph else f"{runtime}LaunchKernel"
        events.append(_event("cuda_runtime", launch, start, 5, number))
        at = start
        for name, seconds in zip(_KERNELS[vendor], (cost.gemm, cost.attention, cost.all_reduce), strict=True):
            if seconds:
                events.append(_event("kernel", name, at, seconds * microseconds, number))
                at += seconds * microseconds
        start += cost.total * microseconds
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(gzip.compress(json.dumps({"schemaVersion": 1, "traceEvents": events}).encode(), 1))


def _event(category, name, start, duration, correlation):
    thread = 7 if category == "kernel" else 1
    fields = {"ph": "X", "cat": category, "name": name, "pid": 0, "tid": thread, "ts": start, "dur": duration}
    return fields | {"args": {"correlation": correlation, "device": 0, "stream": 7}}
