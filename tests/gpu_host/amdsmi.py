"""The part of AMD SMI's Python package that reads devices. A host has a copy, as `rocm/amdsmi.py`."""

from enum import Enum
from pathlib import Path

from tests.gpu_host.machine import Gpu, Machine

AmdSmiMemoryType = Enum("AmdSmiMemoryType", "VRAM VIS_VRAM GTT")
AmdSmiTemperatureType = Enum("AmdSmiTemperatureType", "EDGE HOTSPOT VRAM")
AmdSmiTemperatureMetric = Enum("AmdSmiTemperatureMetric", "CURRENT MAX")
_RESERVED = 284 << 20  # an idle GPU does not read as 0


class AmdSmiException(Exception):
    pass


def _machine():
    return Machine(Path(__file__).parents[1])


def _busy(gpu):
    return min(100, sum(use.busy for use in _machine().uses(gpu)))


def amdsmi_init():
    pass


def amdsmi_shut_down():
    pass


def amdsmi_get_processor_handles():
    """By bus, which is not the order of the driver's nodes."""
    return [Gpu(number) for number in reversed(range(_machine().gpus))]


def amdsmi_get_gpu_kfd_info(gpu):
    return {"kfd_id": 1000 + gpu.number, "node_id": 1 + gpu.number, "current_partition_id": 0}


def amdsmi_get_gpu_activity(gpu):
    return {"gfx_activity": _busy(gpu), "umc_activity": _busy(gpu), "mm_activity": "N/A"}


def amdsmi_get_gpu_memory_usage(gpu, kind):
    return _RESERVED + sum(use.bytes for use in _machine().uses(gpu))


def amdsmi_get_gpu_memory_total(gpu, kind):
    return _machine().world.device.memory


def amdsmi_get_gpu_process_list(gpu):
    return [
        {"name": "N/A", "pid": use.pid, "mem": use.bytes, "memory_usage": {"vram_mem": use.bytes}}
        for use in _machine().uses(gpu)
    ]


def amdsmi_get_temp_metric(gpu, sensor, metric):
    return 38 + _busy(gpu) // 3


def amdsmi_get_power_info(gpu):
    return {"socket_power": 130 + 6 * _busy(gpu)}


def amdsmi_get_gpu_total_ecc_count(gpu):
    return {"correctable_count": 0, "uncorrectable_count": 0, "deferred_count": 0}
