"""What a profiler observes of its host."""

from arbor_schemas.model import Model


class Telemetry(Model):
    """Readings of the host around one launch. With several GPUs, each reading is that of the worst."""

    disk_free: int | None = None  # bytes, after the launch
    oom_kills: int = 0  # processes that the kernel killed during the launch
    gpu_busy: float = 0  # share of the time, just before the launch
    gpu_taken: float = 0  # share of the GPU's memory in use just before the launch
    temperature: float | None = None  # Celsius, under load
    watts: float | None = None
    throttled: bool = False  # by heat or a power fault; a power cap is ordinary
    ecc_errors: int = 0  # uncorrected errors during the launch
