"""The profiler's handles on its load workers. A worker serves one load at a time, and is kept for the next."""

import asyncio
import atexit
import math
import os
import resource
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from typing import Any

import psutil

from arbor_profiler.errors import Fault
from arbor_profiler.load.messages import STOP, Order, Report
from arbor_profiler.load.queue import PromptQueue

_STREAMS_EACH = 32  # at 300 tokens a second each, they take under half a core
_MAX_WORKERS = 16  # for one load, and kept between loads


class Worker:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            command = (sys.executable, "-P", "-m", "arbor_profiler.load.worker", str(theirs.fileno()))
            # In a session of its own, so that Ctrl-C leaves it alive to hand over its samples.
            self.process = psutil.Popen(
                command,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        self.open_files = resource.getrlimit(resource.RLIMIT_NOFILE)  # which it inherits
        self.has_started = False
        self.is_sending = False

    @property
    def is_reusable(self) -> bool:
        has_our_limit = self.open_files == resource.getrlimit(resource.RLIMIT_NOFILE)
        return self.has_started and not self.is_sending and has_our_limit and self.process.poll() is None

    async def wait_until_started(self) -> None:
        if not self.has_started:
            await self._receive()
            self.has_started = True

    def begin(self, order: Order, queue: PromptQueue) -> None:
        self.is_sending = True
        self._connection.send(order)
        send_handle(self._connection, queue.file.fileno(), self.process.pid)

    def stop(self) -> None:
        with suppress(OSError):  # its death shows when its report is awaited
            self._connection.send(STOP)

    async def next_report(self) -> Report:
        report: Report = await self._receive()
        self.is_sending = not report.is_last
        return report

    def close(self) -> None:
        self._connection.close()
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()

    async def _receive(self) -> Any:
        loop = asyncio.get_running_loop()
        readable = asyncio.Event()
        loop.add_reader(self._connection, readable.set)
        try:
            await readable.wait()
            return self._connection.recv()
        except (EOFError, OSError):
            raise Fault("host", "a process that sends the load has died; the profiler's output may say why") from None
        finally:
            loop.remove_reader(self._connection)


_idle: list[Worker] = []
_lent: list[Worker] = []


def count_for(streams: float) -> int:
    """The workers for a load of this many streams. Half of the cores are left to the server."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(math.ceil(streams / _STREAMS_EACH), cores // 2, _MAX_WORKERS))


def processes() -> list[psutil.Process]:
    """Of all this profiler's loads."""
    return [worker.process for worker in (*_idle, *_lent)]


def lent_processes() -> list[psutil.Process]:
    """Of the loads that are under way."""
    return [worker.process for worker in tuple(_lent)]


@asynccontextmanager
async def borrow(count: int) -> AsyncIterator[list[Worker]]:
    """Workers that have started, and that no other load uses."""
    workers: list[Worker] = []
    try:
        for _ in range(count):
            workers.append(_idle_worker() or Worker())
            _lent.append(workers[-1])
        for worker in workers:
            await worker.wait_until_started()
        yield workers
    finally:
        for worker in workers:
            _lent.remove(worker)
            if worker.is_reusable and len(_idle) < _MAX_WORKERS:
                _idle.append(worker)
            else:
                worker.close()


def _idle_worker() -> Worker | None:
    while _idle:
        worker = _idle.pop()
        if worker.is_reusable:
            return worker
        worker.close()
    return None


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()
