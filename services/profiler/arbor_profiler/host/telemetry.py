"""The state of the host around one launch."""

import asyncio
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from arbor_profiler.host.hardware import Gpu
from arbor_profiler.host.sensors import Reading, Sensor
from arbor_schemas.telemetry import Telemetry

_IDLE_POLLS = 10  # a GPU's utilization stays high for a moment after the previous server has exited
_POLL_INTERVAL = 0.2


class HostMonitor:
    """Reads the GPUs, the disk and the kernel's OOM counter before a launch and while it is under load."""

    def __init__(self, gpus: Sequence[Gpu], sensors: Sequence[Sensor], folder: Path) -> None:
        self._gpus = gpus
        self._sensors = sensors
        self._folder = folder
        self._before: list[Reading] = []
        self._during: list[Reading] = []
        self._earlier_oom_kills = _oom_kills()

    async def before_launch(self) -> None:
        for _ in range(_IDLE_POLLS):
            self._before = self._read()
            if not any(reading.busy for reading in self._before):
                return
            await asyncio.sleep(_POLL_INTERVAL)

    async def before_relaunch(self) -> None:
        self._during = []
        self._earlier_oom_kills = _oom_kills()
        await self.before_launch()

    def sample_under_load(self) -> int:
        """Records a reading of each GPU, and returns the bytes in use on all of them."""
        readings = self._read()
        self._during += readings
        return int(sum(reading.used_bytes for reading in readings))

    def report(self) -> Telemetry:
        before = self._before
        during = self._during
        new_ecc_errors = [now.ecc_errors - then.ecc_errors for now, then in zip(self._read(), before, strict=False)]
        memory_shares = [
            reading.used_bytes / gpu.memory for reading, gpu in zip(before, self._gpus, strict=False) if gpu.memory
        ]
        return Telemetry(
            disk_free=min(_free_bytes(self._folder), _free_bytes(Path(tempfile.gettempdir()))),
            oom_kills=_oom_kills() - self._earlier_oom_kills,
            gpu_busy=max((reading.busy for reading in before), default=0),
            gpu_taken=max(memory_shares, default=0),
            temperature=max((reading.temperature for reading in during), default=0) or None,
            watts=max((reading.watts for reading in during), default=0) or None,
            throttled=any(reading.throttled for reading in during),
            ecc_errors=int(max([0, *new_ecc_errors])),
        )

    def _read(self) -> list[Reading]:
        return [read() for read in self._sensors]


def _free_bytes(folder: Path) -> int:
    nearest_existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return shutil.disk_usage(nearest_existing).free


def _oom_kills() -> int:
    with suppress(OSError, LookupError):
        counters = dict(map(str.split, Path("/proc/vmstat").read_text().splitlines()))
        return int(counters["oom_kill"])
    return 0
