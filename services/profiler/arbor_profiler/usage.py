"""Who used the processor during a run, and how the server's memory moved."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil

from arbor_schemas.measurements import Usage

_SHORTEST = 0.5  # seconds; the kernel counts in ticks, which say little of a shorter run


class Meter:
    """Made as the run starts. `server` is empty where its processes cannot be seen, as in a container."""

    def __init__(self, server: Sequence[psutil.Process], device_memory: Callable[[], int]) -> None:
        self._server, self._device_memory = server, device_memory
        self._memory: list[int] = []
        self.mark()
        self._start = self._clocks()

    def mark(self) -> None:
        self._memory.append(self._device_memory() + int(self._sum(_private_bytes)))

    def read(self) -> Usage:
        wall, generator, ours, busy, total = (now - then for now, then in zip(self._clocks(), self._start, strict=True))
        if wall < _SHORTEST or total <= 0:
            return Usage(memory=tuple(self._memory))
        return Usage(
            generator=round(generator / wall, 3),
            foreign=round(max(0, busy - ours) / wall, 3) if self._server else None,
            idle=round(1 - busy / total, 3),
            memory=tuple(self._memory),
        )

    def _clocks(self) -> tuple[float, ...]:
        allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        cores = [core for n, core in enumerate(psutil.cpu_times(percpu=True)) if allowed is None or n in allowed]
        busy = sum(core.user + core.nice + core.system for core in cores)
        ours = time.process_time() + self._sum(lambda process: sum(process.cpu_times()[:4]))
        return time.monotonic(), time.thread_time(), ours, busy, busy + sum(core.idle for core in cores)

    def _sum(self, read: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in self._server:
            with suppress(psutil.Error):
                total += read(process)
        return total


def _private_bytes(process: psutil.Process) -> int:
    """A mapped model is paged in as it is used, which is no leak."""
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))
