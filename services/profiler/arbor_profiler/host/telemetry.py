"""The state of the host around one launch."""

import asyncio
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from arbor_profiler.host.hardware import Gpu
from arbor_profiler.host.sensors import Reading, Sensor
from arbor_schemas.measurements import Telemetry

_SETTLING = 10  # looks at a GPU that seems busy: its figure lags behind the last server's end
_LOOK_SECONDS = 0.2


class Watch:
    def __init__(self, gpus: Sequence[Gpu], sensors: Sequence[Sensor], folder: Path) -> None:
        self._gpus, self._sensors, self._folder = gpus, sensors, folder
        self._before: list[Reading] = []
        self._during: list[Reading] = []
        self._kills = _oom_kills()

    async def before_launch(self) -> None:
        for _ in range(_SETTLING):
            self._before = self._read()
            if not any(reading.busy for reading in self._before):
                return
            await asyncio.sleep(_LOOK_SECONDS)

    async def before_relaunch(self) -> None:
        self._during, self._kills = [], _oom_kills()
        await self.before_launch()

    def under_load(self) -> int:
        """Returns the bytes in use on the GPUs."""
        self._during += (readings := self._read())
        return int(sum(reading.used for reading in readings))

    def report(self) -> Telemetry:
        before, during = self._before, self._during
        errors = (now.ecc_errors - then.ecc_errors for now, then in zip(self._read(), before, strict=False))
        return Telemetry(
            disk_free=min(_free(folder) for folder in (self._folder, Path(tempfile.gettempdir()))),
            oom_kills=_oom_kills() - self._kills,
            gpu_busy=max((reading.busy for reading in before), default=0),
            gpu_taken=max((r.used / g.memory for r, g in zip(before, self._gpus, strict=False) if g.memory), default=0),
            temperature=max((reading.temperature for reading in during), default=0) or None,
            watts=max((reading.watts for reading in during), default=0) or None,
            throttled=any(reading.throttled for reading in during),
            ecc_errors=int(max([0, *errors])),
        )

    def _read(self) -> list[Reading]:
        return [read() for read in self._sensors]


def _free(folder: Path) -> int:
    return shutil.disk_usage(next(path for path in (folder, *folder.absolute().parents) if path.exists())).free


def _oom_kills() -> int:
    with suppress(OSError, LookupError):
        return int(dict(map(str.split, Path("/proc/vmstat").read_text().splitlines()))["oom_kill"])
    return 0
