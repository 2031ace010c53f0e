"""This host's processor and GPUs, as far as a campaign may use them."""

import math
import os
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import psutil

from arbor_profiler.errors import Fault
from arbor_profiler.host import locks
from arbor_schemas.spec import Serve
from arbor_schemas.state import State
from arbor_schemas.survey import Hardware

_CGROUPS = Path("/sys/fs/cgroup")
_FEATURES = ("sse4", "avx", "fma", "f16c", "amx", "asimd", "sve", "i8mm", "bf16")  # those that kernels are chosen by


class Gpu(NamedTuple):
    kind: str
    number: int  # on the host
    uuid: str
    name: str
    memory: int
    architecture: str


def gpu_count() -> int:
    return len(visible(installed(), os.environ))


def gpus(serve: Serve) -> list[Gpu]:
    """`serve.devices` counts among the visible GPUs, so a campaign never leaves its allocation."""
    found = visible(installed(), {**os.environ, **serve.env})
    if serve.devices is None or not found:
        return found
    if missing := [number for number in serve.devices if not 0 <= number < len(found)]:
        raise Fault("host", f"serve.devices names GPU {missing[0]}, but the visible ones are 0 to {len(found) - 1}")
    return [found[number] for number in dict.fromkeys(serve.devices)]


def lock_names(state: State) -> list[str]:
    chosen = gpus(state.spec.serve) if state.survey and state.survey.hardware.kind != "cpu" else []
    return [gpu.uuid for gpu in chosen] or [locks.CPU]


def visible(found: Sequence[Gpu], env: Mapping[str, str]) -> list[Gpu]:
    if not found or found[0].kind == "cuda":
        return _pick(found, env.get("CUDA_VISIBLE_DEVICES"))
    runtime = _pick(found, env.get("ROCR_VISIBLE_DEVICES"))  # HIP numbers what the runtime below it shows
    return _pick(runtime, env.get("HIP_VISIBLE_DEVICES", env.get("CUDA_VISIBLE_DEVICES")))


def _pick(found: Sequence[Gpu], names: str | None) -> list[Gpu]:
    """As the drivers read such a list: numbers or UUIDs, up to the first that names nothing."""
    if names is None:
        return list(found)
    picked: list[Gpu] = []
    for name in map(str.strip, names.split(",")):
        named = [g for i, g in enumerate(found) if name == str(i) or (name[:4] == "GPU-" and g.uuid.startswith(name))]
        if not named or named[0] in picked:
            break
        picked.append(named[0])
    return picked


def confine(chosen: Sequence[Gpu]) -> dict[str, str]:
    """The variables that show a server these GPUs alone."""
    numbers = ",".join(str(gpu.number) for gpu in chosen)
    if chosen[0].kind == "cuda":
        return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": numbers}
    shown = ",".join(map(str, range(len(chosen))))
    return {"ROCR_VISIBLE_DEVICES": numbers, "HIP_VISIBLE_DEVICES": shown, "CUDA_VISIBLE_DEVICES": shown}


def installed() -> list[Gpu]:
    return _nvidia() or amd(Path("/sys/class/kfd/kfd/topology/nodes"), Path("/dev/dri"))


def _nvidia() -> list[Gpu]:
    import pynvml as nvml  # type: ignore[import-untyped]

    def read(number: int) -> Gpu:
        device, memory = nvml.nvmlDeviceGetHandleByIndex(number), 0
        with suppress(nvml.NVMLError):  # a GPU that shares the host's memory reports none
            memory = nvml.nvmlDeviceGetMemoryInfo(device).total
        architecture = "sm{}{}".format(*nvml.nvmlDeviceGetCudaComputeCapability(device))
        return Gpu("cuda", number, nvml.nvmlDeviceGetUUID(device), nvml.nvmlDeviceGetName(device), memory, architecture)

    with suppress(nvml.NVMLError):  # no driver
        nvml.nvmlInit()
        try:
            return [read(number) for number in range(nvml.nvmlDeviceGetCount())]
        finally:
            nvml.nvmlShutdown()
    return []


def amd(topology: Path, devices: Path) -> list[Gpu]:
    """From the driver's topology, which ROCm numbers its GPUs by. A container lacks the device files of the others."""
    found: list[Gpu] = []
    for node in sorted(topology.glob("[0-9]*"), key=lambda path: int(path.name)):
        facts = _numbers(node / "properties")
        if facts.get("simd_count") and (devices / f"renderD{facts['drm_render_minor']}").exists():
            version = facts.get("gfx_target_version", 0)
            target = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            memory = _numbers(node / "mem_banks/0/properties").get("size_in_bytes", 0)
            local = crc32(platform.node().encode()) << 32 | facts["drm_render_minor"]  # unlike any other host's
            uuid = f"GPU-{facts.get('unique_id') or local:016x}"
            found.append(Gpu("rocm", len(found), uuid, f"AMD {target}", memory, target))
    return found


def describe(chosen: Sequence[Gpu]) -> Hardware:
    if chosen:
        kind, _, _, name, memory, architecture = chosen[0]
        return Hardware(
            kind=kind, name=name, devices=len(chosen), cores=cores(), memory=memory, features=(architecture,)
        )
    lines = (line.partition(":") for line in _text(Path("/proc/cpuinfo")).split("\n\n")[0].splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    features = tuple(f for f in facts.get("flags", facts.get("Features", "")).split() if f.startswith(_FEATURES))
    name = facts.get("model name", platform.machine())
    return Hardware(name=name, cores=cores(), memory=psutil.virtual_memory().total, features=features)


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    group = _text(Path("/proc/self/cgroup")).partition("0::/")[2].strip()
    return min([allowed, *quotas(_CGROUPS, Path(group))])


def quotas(root: Path, group: Path) -> list[int]:
    """The cores that this control group and those above it allow, in either version of the interface."""
    limits = [_text(root / level / "cpu.max").split() for level in (group, *group.parents)]
    limits.append([_text(root / "cpu" / f"cpu.cfs_{name}_us").strip() for name in ("quota", "period")])
    return [math.ceil(int(limit[0]) / int(limit[1])) for limit in limits if limit and limit[0].isdigit()]


def _numbers(file: Path) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, _text(file).splitlines())}


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
