"""Current readings of a GPU, through NVML, AMD SMI or the AMD driver's files. A missing sensor reads as zero."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from arbor_profiler.host.hardware import Gpu, system_path

_THROTTLE_REASONS = 0x8 | 0x20 | 0x40 | 0x80  # NVML: hardware, thermal by software and by hardware, power brake
_RESERVE_SHARE = 0.01  # of the memory, where the driver counts its own reserve as used
_MAX_RESERVE = 1 << 30
_MAX_DISPLAY_BYTES = 2 << 30  # a graphics program that holds more is no desktop
_MIN_JOB_BYTES = 64 << 20  # an MPS daemon holds less, and any CUDA context more


class Reading(NamedTuple):
    busy: float = 0  # share of the time
    used_bytes: float = 0
    temperature: float = 0
    watts: float = 0
    throttled: bool = False
    ecc_errors: float = 0
    system_bytes: float = 0  # the part of `used_bytes` that the driver and a display may account for
    processes: frozenset[int] = frozenset()  # that compute. A container sees none, or sees the host's ids


Sensor = Callable[[], Reading]


@contextmanager
def open_sensors(gpus: Sequence[Gpu]) -> Iterator[list[Sensor]]:
    """One sensor for each GPU, or an empty list if NVML fails."""
    with ExitStack() as stack:
        sensors: list[Sensor] = []
        # Each library has errors of its own, and telemetry must not cost a launch.
        if gpus and gpus[0].kind == "cuda":
            with suppress(Exception):
                sensors = _nvml_sensors(gpus, stack)
        elif gpus:
            sensors = [partial(_read_amd_files, gpu) for gpu in gpus]
            with suppress(Exception):
                sensors = _amd_smi_sensors(gpus)
        yield sensors


def amd_smi_error(gpus: Sequence[Gpu]) -> str | None:
    """Why AMD SMI cannot read these GPUs, if it cannot."""
    try:
        _amd_smi_sensors(gpus)
    except Exception as error:
        return f"{type(error).__name__}: {error}"[:200]
    return None


def _nvml_sensors(gpus: Sequence[Gpu], stack: ExitStack) -> list[Sensor]:
    nvml = import_module("pynvml")
    nvml.nvmlInit()
    stack.callback(nvml.nvmlShutdown)
    sensors: list[Sensor] = []
    for gpu in gpus:
        board = nvml.nvmlDeviceGetHandleByIndex(gpu.number)
        device = board if gpu.mig is None else nvml.nvmlDeviceGetMigDeviceHandleByIndex(board, gpu.mig)
        sensors.append(partial(_read_nvml, nvml, gpu, board, device))
    return sensors


def _read_nvml(nvml: Any, gpu: Gpu, board: Any, device: Any) -> Reading:
    """A MIG slice has memory and processes of its own, and shares the rest with its board."""
    used, reserve = _nvml_memory(nvml, gpu, device)
    graphics = _nvml_processes(lambda: nvml.nvmlDeviceGetGraphicsRunningProcesses(device))
    compute = _nvml_processes(lambda: nvml.nvmlDeviceGetComputeRunningProcesses(device))
    display = min(sum(size or 0 for size in graphics.values()), _MAX_DISPLAY_BYTES)
    if not display and _or_zero(lambda: nvml.nvmlDeviceGetDisplayActive(board)):  # its processes are hidden
        display = _MAX_DISPLAY_BYTES
    jobs = {pid for pid, size in compute.items() if size is None or size >= _MIN_JOB_BYTES}
    uncorrected = (board, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC)
    return Reading(
        busy=_or_zero(lambda: nvml.nvmlDeviceGetUtilizationRates(device).gpu) / 100,
        used_bytes=used,
        temperature=_or_zero(lambda: nvml.nvmlDeviceGetTemperature(board, nvml.NVML_TEMPERATURE_GPU)),
        watts=_or_zero(lambda: nvml.nvmlDeviceGetPowerUsage(board)) / 1000,
        throttled=bool(_or_zero(lambda: nvml.nvmlDeviceGetCurrentClocksEventReasons(board) & _THROTTLE_REASONS)),
        ecc_errors=_or_zero(lambda: nvml.nvmlDeviceGetTotalEccErrors(*uncorrected)),
        system_bytes=reserve + display,
        processes=frozenset(jobs - graphics.keys()),
    )


def _nvml_memory(nvml: Any, gpu: Gpu, device: Any) -> tuple[float, float]:
    """The bytes in use, and how many of them may be the driver's. Since release 510 it reports its own apart."""
    try:
        memory = nvml.nvmlDeviceGetMemoryInfo(device, version=nvml.nvmlMemory_v2)
    except Exception:
        return _or_zero(lambda: nvml.nvmlDeviceGetMemoryInfo(device).used), _assumed_reserve(gpu)
    return memory.used, 0


def _nvml_processes(read: Callable[[], Any]) -> dict[int, int | None]:
    """The bytes that each process holds, where they are known."""
    try:
        return {process.pid: process.usedGpuMemory for process in read()}
    except Exception:  # not supported, or not permitted
        return {}


def _amd_smi_sensors(gpus: Sequence[Gpu]) -> list[Sensor]:
    smi = import_module("amdsmi")  # comes with ROCm
    smi.amdsmi_init()  # and is never shut down, which could blind the launches beside this one

    def read(gpu: Gpu, device: Any) -> Reading:
        hotspot = (device, smi.AmdSmiTemperatureType.HOTSPOT, smi.AmdSmiTemperatureMetric.CURRENT)
        return Reading(
            busy=_or_zero(lambda: smi.amdsmi_get_gpu_activity(device)["gfx_activity"]) / 100,
            used_bytes=_or_zero(lambda: smi.amdsmi_get_gpu_memory_usage(device, smi.AmdSmiMemoryType.VRAM)),
            temperature=_or_zero(lambda: smi.amdsmi_get_temp_metric(*hotspot)),
            watts=_amd_watts(smi, device),
            ecc_errors=_or_zero(lambda: smi.amdsmi_get_gpu_total_ecc_count(device)["uncorrectable_count"]),
            system_bytes=_assumed_reserve(gpu),
        )

    # AMD SMI counts by bus, and may list GPUs that a container was not given.
    by_node = {smi.amdsmi_get_gpu_kfd_info(each)["node_id"]: each for each in smi.amdsmi_get_processor_handles()}
    return [partial(read, gpu, by_node[gpu.node]) for gpu in gpus]


def _amd_watts(smi: Any, device: Any) -> float:
    """Which of these is filled in depends on the GPU and on ROCm's release."""
    with suppress(Exception):
        power = smi.amdsmi_get_power_info(device)
        for name in ("socket_power", "current_socket_power", "average_socket_power"):
            if watts := _or_zero(partial(power.get, name)):
                return watts
    return 0


def _read_amd_files(gpu: Gpu) -> Reading:
    folder = system_path(f"sys/class/drm/renderD{gpu.render_minor}/device")
    return Reading(
        busy=_or_zero((folder / "gpu_busy_percent").read_text) / 100,
        used_bytes=_or_zero((folder / "mem_info_vram_used").read_text),
        system_bytes=_assumed_reserve(gpu),
    )


def _assumed_reserve(gpu: Gpu) -> float:
    return min(gpu.memory * _RESERVE_SHARE, _MAX_RESERVE)


def _or_zero(read: Callable[[], Any]) -> float:
    try:
        return float(read())
    except Exception:  # not supported, or "N/A"
        return 0
