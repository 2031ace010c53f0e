"""What a GPU says of itself just now, through NVML or AMD SMI. A sensor that it lacks reads as nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from arbor_profiler.host.hardware import Gpu

_SLOWDOWNS = 0x8 | 0x20 | 0x40 | 0x80  # NVML's reasons: hardware, thermal by software and by hardware, power brake


class Reading(NamedTuple):
    busy: float = 0  # share of the time
    used: float = 0  # bytes
    temperature: float = 0
    watts: float = 0
    throttled: bool = False
    ecc_errors: float = 0


Sensor = Callable[[], Reading]


@contextmanager
def opened(gpus: Sequence[Gpu]) -> Iterator[list[Sensor]]:
    """One for each GPU, or none if its maker's library is missing."""
    with ExitStack() as stack:
        try:
            sensors = (_nvml if gpus[0].kind == "cuda" else _amd_smi)(gpus, stack) if gpus else []
        except Exception:  # each library has errors of its own, and telemetry must not cost a launch
            sensors = []
        yield sensors


def _nvml(gpus: Sequence[Gpu], stack: ExitStack) -> list[Sensor]:
    nvml = import_module("pynvml")
    nvml.nvmlInit()
    stack.callback(nvml.nvmlShutdown)

    def read(device: Any) -> Reading:
        return Reading(
            _number(lambda: nvml.nvmlDeviceGetUtilizationRates(device).gpu) / 100,
            _number(lambda: nvml.nvmlDeviceGetMemoryInfo(device).used),
            _number(lambda: nvml.nvmlDeviceGetTemperature(device, nvml.NVML_TEMPERATURE_GPU)),
            _number(lambda: nvml.nvmlDeviceGetPowerUsage(device)) / 1000,
            bool(_number(lambda: nvml.nvmlDeviceGetCurrentClocksEventReasons(device) & _SLOWDOWNS)),
            _number(
                lambda: nvml.nvmlDeviceGetTotalEccErrors(
                    device, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC
                )
            ),
        )

    return [partial(read, nvml.nvmlDeviceGetHandleByIndex(gpu.number)) for gpu in gpus]


def _amd_smi(gpus: Sequence[Gpu], stack: ExitStack) -> list[Sensor]:
    smi = import_module("amdsmi")  # comes with ROCm
    smi.amdsmi_init()
    stack.callback(smi.amdsmi_shut_down)

    def read(device: Any) -> Reading:
        hotspot = (device, smi.AmdSmiTemperatureType.HOTSPOT, smi.AmdSmiTemperatureMetric.CURRENT)
        return Reading(
            _number(lambda: smi.amdsmi_get_gpu_activity(device)["gfx_activity"]) / 100,
            _number(lambda: smi.amdsmi_get_gpu_memory_usage(device, smi.AmdSmiMemoryType.VRAM)),
            _number(lambda: smi.amdsmi_get_temp_metric(*hotspot)),
            _number(lambda: smi.amdsmi_get_power_info(device)["socket_power"]),
            ecc_errors=_number(lambda: smi.amdsmi_get_gpu_total_ecc_count(device)["uncorrectable_count"]),
        )

    # AMD SMI counts by bus, and ROCm by the driver's nodes.
    devices = sorted(smi.amdsmi_get_processor_handles(), key=lambda d: smi.amdsmi_get_gpu_kfd_info(d)["node_id"])
    return [partial(read, devices[gpu.number]) for gpu in gpus]


def _number(read: Callable[[], Any]) -> float:
    try:
        return float(read())
    except Exception:  # not supported, or "N/A"
        return 0
