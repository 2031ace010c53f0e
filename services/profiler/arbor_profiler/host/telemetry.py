"""The state of the host around one launch."""

import asyncio
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from arbor_profiler.host import occupancy
from arbor_profiler.host.hardware import Gpu
from arbor_profiler.host.intruders import Intruders
from arbor_profiler.host.sensors import Reading, Sensor
from arbor_schemas.telemetry import Telemetry

_IDLE_POLLS = 10  # a GPU's utilization stays high for a moment after the previous server has exited
_POLL_INTERVAL = 0.2
_WATCH_INTERVAL = 1.0
_RELEASE_SECONDS = 30.0  # for the driver to free a dead server's memory


class HostMonitor:
    """Reads the GPUs, the disk and the kernel's OOM counter before a launch and while it is under load."""

    def __init__(self, gpus: Sequence[Gpu], sensors: Sequence[Sensor], folder: Path) -> None:
        self._gpus = gpus
        self._sensors = sensors
        self._folder = folder
        self._before: list[Reading] = []
        self._during: list[Reading] = []
        self._earlier_oom_kills = _oom_kills()
        self._intruders = Intruders()
        self._left_occupied = False

    @property
    def occupied_before(self) -> bool:
        return any(map(occupancy.holds_job, self._before))

    async def watch_processes(self) -> None:
        """Runs until it is cancelled."""
        while self._sensors:
            self._intruders.observe(*await asyncio.to_thread(self._list_processes))
            await asyncio.sleep(_WATCH_INTERVAL)

    async def after_launch(self) -> None:
        """Waits until the GPUs are as they were, or the next look would take our server's remains for a colleague."""
        deadline = time.monotonic() + _RELEASE_SECONDS
        while self._before and any(map(_has_more, self._read(), self._before)):
            if time.monotonic() > deadline or self._intruders.seen(server_failed=True):
                self._left_occupied = True
                return
            await asyncio.sleep(_POLL_INTERVAL)
        if self._before:
            await self._read_once_quiet()

    def was_intruded(self, server_failed: bool) -> bool:
        return self.occupied_before or self._left_occupied or self._intruders.seen(server_failed)

    async def before_launch(self) -> None:
        self._before = await self._read_once_quiet()

    async def before_relaunch(self) -> None:
        await self.after_launch()
        self._intruders = Intruders()
        self._during = []
        self._earlier_oom_kills = _oom_kills()
        await self.before_launch()

    def sample_under_load(self) -> int:
        """Records a reading of each GPU, and returns the bytes in use on all of them."""
        readings = self._read()
        self._during += readings
        self._intruders.observe_under_load(_processes(readings))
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

    async def _read_once_quiet(self) -> list[Reading]:
        for _ in range(_IDLE_POLLS):
            readings = self._read()
            if not any(reading.busy for reading in readings):
                break
            await asyncio.sleep(_POLL_INTERVAL)
        return readings

    def _list_processes(self) -> tuple[set[int], set[int]]:
        """Those on the GPUs, and those that this profiler has started."""
        on_gpus = _processes(self._read())
        ours = psutil.Process().children(recursive=True) if on_gpus else []
        return on_gpus, {process.pid for process in ours}

    def _read(self) -> list[Reading]:
        return [read() for read in self._sensors]


def _processes(readings: Sequence[Reading]) -> set[int]:
    return {pid for reading in readings for pid in reading.processes}


def _has_more(now: Reading, before: Reading) -> bool:
    has_grown = now.used_bytes > before.used_bytes + occupancy.SLACK_BYTES
    return occupancy.holds_job(now) and (has_grown or not occupancy.holds_job(before))


def _free_bytes(folder: Path) -> int:
    nearest_existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return shutil.disk_usage(nearest_existing).free


def _oom_kills() -> int:
    with suppress(OSError, LookupError):
        counters = dict(map(str.split, Path("/proc/vmstat").read_text().splitlines()))
        return int(counters["oom_kill"])
    return 0
