"""Arbor's view of the host: its devices against torch's, a GPU that another process occupies, and the sensors."""

import asyncio
import os
import select
import time
from collections.abc import Iterator
from contextlib import contextmanager

from arbor_profiler.host import hardware, occupancy, sensors
from arbor_profiler.host.hardware import Gpu
from arbor_profiler.host.telemetry import HostMonitor
from benchmarks.gpu.bench import PROGRAMS, Bench, StepFailed
from benchmarks.gpu.results import Results, skipped, verdict

_MEMORY_TOLERANCE = 0.05  # torch leaves out what the driver reserves
_HELD_SHARE = 0.25  # of the GPU's memory
_START_SECONDS = 60
_SETTLE_SECONDS = 15
_POLL_INTERVAL = 0.25
_SAMPLES = 8
_MIN_BUSY = 0.5


def choose_gpu(bench: Bench, number: int | None) -> Results:
    """Takes the visible GPU of that number, or else the first that is idle."""
    gpus = _visible_gpus()
    if number is None:
        bench.gpu = next((gpu for gpu in gpus if not _occupation(gpu)), None)
    elif 0 <= number < len(gpus):
        bench.gpu = gpus[number]
    else:
        raise StepFailed(f"--gpu is {number}, but {len(gpus)} GPUs are visible, counted from 0")
    if bench.gpu:
        yield verdict("choice", True, f"the checks use GPU {bench.gpu.number}, {bench.gpu.name}")
    elif gpus:
        bench.why_no_gpu = "no GPU is idle"
        reasons = "; ".join(f"GPU {gpu.number}: {_occupation(gpu)}" for gpu in gpus)
        yield skipped("choice", f"the checks use the CPU, since no GPU is idle ({reasons}); --gpu takes one anyway")
    else:
        yield skipped("choice", "the checks use the CPU, since Arbor finds no GPU")


def check_devices(bench: Bench) -> Results:
    gpus = _visible_gpus()
    seen = bench.program("describe.py", env=os.environ | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"})
    agree = len(gpus) == len(seen["gpus"]) and all(map(_is_same_gpu, gpus, seen["gpus"]))
    found = ", ".join(f"{gpu.name} ({gpu.architecture}, {gpu.memory / 2**30:.1f} GiB, {gpu.uuid})" for gpu in gpus)
    by_torch = "the same" if agree else seen["gpus"]
    yield verdict("devices", agree, f"Arbor finds {found or 'no GPU'}; torch {seen['torch']} finds {by_torch}")


def check_occupancy(bench: Bench) -> Results:
    gpu = bench.gpu
    if gpu is None:
        yield skipped("occupancy", bench.why_no_gpu)
        return
    before = _occupation_once_settled(gpu)
    with _occupied(bench, gpu, "idle"):  # like a colleague's server between requests
        during = _occupation(gpu)
    after = _occupation_once_settled(gpu)
    yield verdict(
        "occupancy",
        bool(during) and not before and not after,
        f"before: {before or 'idle'}; while another process held memory: {during or 'idle'}; after: {after or 'idle'}",
    )


def check_telemetry(bench: Bench) -> Results:
    gpu = bench.gpu
    if gpu is None:
        yield skipped("telemetry", bench.why_no_gpu)
        return
    with sensors.open_sensors([gpu]) as opened, _occupied(bench, gpu, "busy"):
        monitor = HostMonitor([gpu], opened, bench.folder)
        asyncio.run(monitor.before_launch())  # waits a while for a busy GPU, so the driver's average catches up
        for _ in range(_SAMPLES):
            time.sleep(_POLL_INTERVAL)
            monitor.sample_under_load()
        telemetry = monitor.report()
    _occupation_once_settled(gpu)
    is_plausible = (
        telemetry.gpu_busy > _MIN_BUSY
        and _HELD_SHARE <= telemetry.gpu_taken <= 1
        and 5 < (telemetry.temperature or 0) < 115
        and 10 < (telemetry.watts or 0) < 2000
    )
    evidence = f"under matrix products, with {_HELD_SHARE:.0%} of the memory held: {telemetry.model_dump_json()}"
    yield verdict("telemetry", is_plausible, evidence)


def _visible_gpus() -> list[Gpu]:
    return hardware.visible_gpus(hardware.installed_gpus(), os.environ)


def _occupation(gpu: Gpu) -> str:
    """What Arbor says is using the GPU. Empty if it is idle."""
    [status] = occupancy.read([gpu])
    return f"{status.used_bytes / 2**30:.1f} GiB in use, {status.busy:.0%} busy" if status.occupied else ""


def _is_same_gpu(gpu: Gpu, by_torch: dict[str, object]) -> bool:
    memory_gap = abs(gpu.memory / int(str(by_torch["memory"])) - 1)
    same_id = gpu.kind != "cuda" or gpu.uuid.endswith(str(by_torch["uuid"]))  # torch writes AMD's in another form
    return same_id and gpu.architecture == by_torch["architecture"] and memory_gap < _MEMORY_TOLERANCE


@contextmanager
def _occupied(bench: Bench, gpu: Gpu, mode: str) -> Iterator[None]:
    words = [bench.python, PROGRAMS / "occupy.py", str(int(_HELD_SHARE * gpu.memory)), mode]
    with bench.start("occupy.py", words) as process:
        assert process.stdout is not None
        has_output = select.select([process.stdout], [], [], _START_SECONDS)[0]
        if not has_output or not process.stdout.readline():
            raise StepFailed(f"the other process did not take the GPU: {bench.log_end('occupy.py')}")
        yield


def _occupation_once_settled(gpu: Gpu) -> str:
    """The driver takes a moment to free what a process held."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    while (occupation := _occupation(gpu)) and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL)
    return occupation
