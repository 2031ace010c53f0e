"""record_trace.py ENGINE MODEL TRACE: profiles some decode steps, and prints what torch itself counted."""

import json
import sys
from pathlib import Path

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

sys.path.insert(0, sys.argv[1])
from llama import SLOTS, Llama

STEPS = 20


def decode(model: Llama) -> None:
    for position in range(STEPS):
        model.decode([1] * SLOTS, [position] * SLOTS)
    if model.graph is not None:
        torch.cuda.synchronize()


if __name__ == "__main__":
    model = Llama(Path(sys.argv[2]))
    on_gpu = model.graph is not None
    decode(model)
    with profile(activities=[ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if on_gpu else [])]) as profiler:
        decode(model)
    profiler.export_chrome_trace(sys.argv[3])
    events = profiler.events()
    if on_gpu:
        on_device = [event for event in events if event.device_type == DeviceType.CUDA]
        kernels = [event for event in on_device if not event.name.startswith(("Memcpy", "Memset"))]
        total_us = sum(event.time_range.elapsed_us() for event in kernels)
    else:
        total_us = sum(event.self_cpu_time_total for event in events)
    graph_launches = sum("GraphLaunch" in event.name for event in events)
    print(json.dumps({"total_us": total_us, "graph_launches": graph_launches, "layers_run": STEPS * len(model.layers)}))
