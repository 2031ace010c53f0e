"""Current readings of a GPU, through NVML or AMD SMI. A missing sensor reads as zero."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from arbor_profiler.host.hardware import Gpu

_THROTTLE_REASONS = 0x8 | 0x20 | 0x40 | 0x80  # NVML: hardware, thermal by software and by hardware, power brake


class Reading(NamedTuple):
    busy: float = 0  # share of the time
    used_bytes: float = 0
    temperature: float = 0
    watts: float = 0
    throttled: bool = False
    ecc_errors: float = 0


Sensor = Callable[[], Reading]


@contextmanager
def open_sensors(gpus: Sequence[Gpu]) -> Iterator[list[Sensor]]:
    """One sensor for each GPU, or an empty list if the vendor's library is missing."""
    with ExitStack() as stack:
        sensors: list[Sensor] = []
        if gpus:
            open_library = _nvml_sensors if gpus[0].kind == "cuda" else _amd_smi_sensors
            with suppress(Exception):  # each library has errors of its own, and telemetry must not cost a launch
                sensors = open_library(gpus, stack)
        yield sensors


def _nvml_sensors(gpus: Sequence[Gpu], stack: ExitStack) -> list[Sensor]:
    nvml = import_module("pynvml")
    nvml.nvmlInit()
    stack.callback(nvml.nvmlShutdown)

    def read(device: Any) -> Reading:
        return Reading(
            _or_zero(lambda: nvml.nvmlDeviceGetUtilizationRates(device).gpu) / 100,
            _or_zero(lambda: nvml.nvmlDeviceGetMemoryInfo(device).used),
            _or_zero(lambda: nvml.nvmlDeviceGetTemperature(device, nvml.NVML_TEMPERATURE_GPU)),
            _or_zero(lambda: nvml.nvmlDeviceGetPowerUsage(device)) / 1000,
            bool(_or_zero(lambda: nvml.nvmlDeviceGetCurrentClocksEventReasons(device) & _THROTTLE_REASONS)),
            _or_zero(
                lambda: nvml.nvmlDeviceGetTotalEccErrors(
                    device, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC
                )
            ),
        )

    return [partial(read, nvml.nvmlDeviceGetHandleByIndex(gpu.number)) for gpu in gpus]


def _amd_smi_sensors(gpus: Sequence[Gpu], stack: ExitStack) -> list[Sensor]:
    smi = import_module("amdsmi")  # comes with ROCm
    smi.amdsmi_init()
    stack.callback(smi.amdsmi_shut_down)

    def read(device: Any) -> Reading:
        hotspot = (device, smi.AmdSmiTemperatureType.HOTSPOT, smi.AmdSmiTemperatureMetric.CURRENT)
        return Reading(
            _or_zero(lambda: smi.amdsmi_get_gpu_activity(device)["gfx_activity"]) / 100,
            _or_zero(lambda: smi.amdsmi_get_gpu_memory_usage(device, smi.AmdSmiMemoryType.VRAM)),
            _or_zero(lambda: smi.amdsmi_get_temp_metric(*hotspot)),
            _or_zero(lambda: smi.amdsmi_get_power_info(device)["socket_power"]),
            ecc_errors=_or_zero(lambda: smi.amdsmi_get_gpu_total_ecc_count(device)["uncorrectable_count"]),
        )

    # AMD SMI counts by bus, and ROCm by the driver's nodes.
    devices = sorted(smi.amdsmi_get_processor_handles(), key=lambda d: smi.amdsmi_get_gpu_kfd_info(d)["node_id"])
    return [partial(read, devices[gpu.number]) for gpu in gpus]


def _or_zero(read: Callable[[], Any]) -> float:
    try:
        return float(read())
    except Exception:  # not supported, or "N/A"
        return 0
