"""Who used the processor during a run, and how the server's memory moved."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil

from arbor_schemas.measurements import Usage

_SHORTEST = 0.5  # seconds; the kernel counts in ticks, which say little of a shorter run
_STEP = 1 / 16  # of the requests so far, between readings of memory in a run of unknown length


class Meter:
    """Made as the run starts. `server` is empty where its processes cannot be seen, as in a container."""

    def __init__(self, server: Sequence[psutil.Process], device_memory: Callable[[], int]) -> None:
        self._server, self._device_memory = server, device_memory
        self._memory: dict[int, int] = {}  # by the requests that had finished
        self._latest = 0
        self._mark(0)
        self._start = self._clocks()

    def finished(self, done: int, planned: int, open_ended: bool) -> None:
        """A run that may end early has quarters that nobody knows yet. To read at every request would slow it."""
        if _ends_quarter(done, planned) or (open_ended and done >= self._latest * (1 + _STEP)):
            self._mark(done)

    def _mark(self, done: int) -> None:
        self._memory[done] = self._device_memory() + int(self._sum(_private_bytes))
        self._latest = done

    def _quarters(self, sent: int) -> tuple[int, ...]:
        """The memory at the start, and the first reading after each quarter."""
        if self._latest < sent:
            self._mark(sent)
        ends = [done for done in range(sent + 1) if _ends_quarter(done, sent)]
        return tuple(next(size for done, size in self._memory.items() if done >= end) for end in ends)

    def read(self, sent: int) -> Usage:
        memory = self._quarters(sent)
        wall, generator, ours, busy, total = (now - then for now, then in zip(self._clocks(), self._start, strict=True))
        if wall < _SHORTEST or total <= 0:
            return Usage(memory=memory)
        return Usage(
            generator=round(generator / wall, 3),
            foreign=round(max(0, busy - ours) / wall, 3) if self._server else None,
            idle=round(1 - busy / total, 3),
            memory=memory,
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


def _ends_quarter(done: int, requests: int) -> bool:
    return 4 * done % requests < 4


def _private_bytes(process: psutil.Process) -> int:
    """A mapped model is paged in as it is used, which is no leak."""
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))
