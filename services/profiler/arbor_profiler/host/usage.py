"""CPU time and the server's memory during a timed run."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from arbor_schemas.measurements import Usage

_MIN_SECONDS = 0.5  # the kernel counts CPU time in ticks, which are too coarse for a shorter run
_SAMPLING_GROWTH = 1 + 1 / 16  # in a run of unknown length, memory is read when the requests done grow by this factor


class CpuClocks(NamedTuple):
    """In seconds. `busy` and `total` are summed over the cores that this process may use."""

    wall: float
    ours: float  # the profiler, the workers that send its loads, and the server
    busy: float
    total: float


class UsageMeter:
    """Created as a run starts. `server` is empty where its processes cannot be seen, as in a container."""

    def __init__(
        self, server: Sequence[psutil.Process], device_memory: Callable[[], int], workers: Sequence[psutil.Process] = ()
    ) -> None:
        self._server = server
        self._workers = workers
        self._device_memory = device_memory
        self._memory: dict[int, int] = {}  # by the number of requests that had finished
        self._last_sampled = 0
        self._sample_memory(0)
        self._start = self._read_clocks()

    def request_finished(self, done: int, planned: int, may_end_early: bool) -> None:
        """A run that may end early has unknown quarters, so it is sampled more often. Every request would slow it."""
        has_grown = done >= self._last_sampled * _SAMPLING_GROWTH
        if _ends_quarter(done, planned) or (may_end_early and has_grown):
            self._sample_memory(done)

    def read(self, sent: int, generator_busy: float) -> Usage:
        memory = self._memory_by_quarter(sent)
        elapsed = CpuClocks(*(now - then for now, then in zip(self._read_clocks(), self._start, strict=True)))
        if elapsed.wall < _MIN_SECONDS or elapsed.total <= 0:
            return Usage(memory=memory)
        foreign_seconds = max(0, elapsed.busy - elapsed.ours)
        return Usage(
            generator=round(generator_busy, 3),
            foreign=round(foreign_seconds / elapsed.wall, 3) if self._server else None,
            idle=round(1 - elapsed.busy / elapsed.total, 3),
            memory=memory,
        )

    def _sample_memory(self, done: int) -> None:
        self._memory[done] = self._device_memory() + int(_sum_over(self._server, _private_bytes))
        self._last_sampled = done

    def _memory_by_quarter(self, sent: int) -> tuple[int, ...]:
        """The memory at the start, and the first sample after each quarter of the requests."""
        if self._last_sampled < sent:
            self._sample_memory(sent)
        quarter_ends = [done for done in range(sent + 1) if _ends_quarter(done, sent)]
        return tuple(self._first_sample_from(end) for end in quarter_ends)

    def _first_sample_from(self, requests: int) -> int:
        return next(size for done, size in self._memory.items() if done >= requests)

    def _read_clocks(self) -> CpuClocks:
        cores = psutil.cpu_times(percpu=True)
        if hasattr(os, "sched_getaffinity"):
            allowed = os.sched_getaffinity(0)
            cores = [core for number, core in enumerate(cores) if number in allowed]
        busy = sum(core.user + core.nice + core.system for core in cores)
        idle = sum(core.idle for core in cores)
        ours = time.process_time() + _sum_over([*self._server, *self._workers], _cpu_seconds)
        return CpuClocks(time.monotonic(), ours, busy, busy + idle)


def _sum_over(processes: Sequence[psutil.Process], read: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.Error):
            total += read(process)
    return total


def _ends_quarter(done: int, requests: int) -> bool:
    return 4 * done % requests < 4


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def _private_bytes(process: psutil.Process) -> int:
    """Leaves out shared pages: a memory-mapped model is paged in as it is used, which is not a leak."""
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))
