"""GPUs behind the real pynvml's names and structures: a name that it lacks cannot be patched in."""

from dataclasses import dataclass, field

import pynvml

MIB = 1 << 20


@dataclass
class Device:
    uuid: str
    name: str = "H100"
    used: int = 0  # MiB, beyond the driver's reserve
    busy: int = 0
    compute: dict = field(default_factory=dict)  # MiB by process
    graphics: dict = field(default_factory=dict)
    slices: dict | None = None
    old_driver: bool = False
    lost: bool = False


def install(monkeypatch, devices):
    def handle(number):
        if devices[number].lost:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
        return devices[number]

    def memory(device, version=None):
        if not version:
            return pynvml.c_nvmlMemory_t(total=81559 * MIB, used=(device.used + 560) * MIB)
        if device.old_driver:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
        return pynvml.c_nvmlMemory_v2_t(total=81559 * MIB, reserved=560 * MIB, used=device.used * MIB)

    def processes(sizes):
        return [pynvml.c_nvmlProcessInfo_v3_t(pid=pid, usedGpuMemory=size * MIB) for pid, size in sizes.items()]

    def mig_handle(device, index):
        if index not in device.slices:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return device.slices[index]

    functions = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: len(devices),
        "nvmlDeviceGetHandleByIndex": handle,
        "nvmlDeviceGetUUID": lambda device: device.uuid,
        "nvmlDeviceGetName": lambda device: device.name,
        "nvmlDeviceGetCudaComputeCapability": lambda _: (9, 0),
        "nvmlDeviceGetMemoryInfo": memory,
        "nvmlDeviceGetUtilizationRates": lambda device: pynvml.c_nvmlUtilization_t(gpu=device.busy),
        "nvmlDeviceGetComputeRunningProcesses": lambda device: processes(device.compute),
        "nvmlDeviceGetGraphicsRunningProcesses": lambda device: processes(device.graphics),
        "nvmlDeviceGetMigMode": lambda device: [int(device.slices is not None)] * 2,
        "nvmlDeviceGetMaxMigDeviceCount": lambda _: 7,
        "nvmlDeviceGetMigDeviceHandleByIndex": mig_handle,
    }
    for name, function in functions.items():
        monkeypatch.setattr(pynvml, name, function)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return devices
