"""What a profiler observes of its host."""

from arbor_schemas.model import Model


class GpuStatus(Model):
    """One GPU that a campaign may use, as it was when no launch of Arbor's was on it."""

    device: str  # its name in offers and claims
    number: int  # as nvidia-smi or ROCm numbers it
    mig: int | None = None  # the number of a MIG slice within that GPU
    occupied: bool = False  # by another program
    used_bytes: int = 0
    busy: float = 0  # share of the time

    @property
    def label(self) -> str:
        return str(self.number) if self.mig is None else f"{self.number}:{self.mig}"


class Telemetry(Model):
    """Readings of the host around one launch. With several GPUs, each reading is that of the worst."""

    disk_free: int | None = None  # bytes, after the launch
    oom_kills: int = 0  # processes that the kernel killed during the launch
    gpu_busy: float = 0  # share of the time, just before the launch
    gpu_taken: float = 0  # share of the GPU's memory in use just before the launch
    gpu_intruded: bool = False  # another program came onto a GPU that was idle when the trial was claimed
    temperature: float | None = None  # Celsius, under load
    watts: float | None = None
    throttled: bool = False  # by heat or a power fault; a power cap is ordinary
    ecc_errors: int = 0  # uncorrected errors during the launch
    stalled_seconds: float = 0  # for which the profiler itself stood still, if that made the launch void
