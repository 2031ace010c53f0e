"""A command that is running under the guard."""

import asyncio
import signal
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

import psutil

from arbor_common.cancelling import wait_despite_cancellation
from arbor_profiler.errors import Fault

_EXIT_DELAY = 0.5  # seconds from a crashing server's dropped request to the report of its exit

T = TypeVar("T")


class Process:
    def __init__(self, name: str, guard: asyncio.subprocess.Process) -> None:
        assert guard.stdout
        self.name = name
        self._guard_pid = guard.pid
        self._exit_report = asyncio.create_task(guard.stdout.readline())

    async def wait(self) -> int | None:
        """The exit code, or None if the guard itself was killed."""
        line = await asyncio.shield(self._exit_report)
        return int(line) if line else None

    async def wait_for_success(self) -> None:
        code = await self.wait()
        if code != 0:
            raise self.exit_fault(code)

    async def exits_within(self, timeout: float) -> bool:
        await asyncio.wait([self._exit_report], timeout=timeout)
        return self._exit_report.done()

    async def raise_if_exiting(self) -> None:
        """Call after a failed request, so that a crash is reported as the cause."""
        if await self.exits_within(_EXIT_DELAY):
            raise self.exit_fault(await self.wait())

    async def while_alive(self, work: Awaitable[T]) -> T:
        """Awaits `work`. If the process exits first, cancels the work and raises `Fault`."""
        task = asyncio.ensure_future(work)
        try:
            await asyncio.wait([task, self._exit_report], return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
            await wait_despite_cancellation(task)
        if task.cancelled():
            raise self.exit_fault(await self.wait())
        return task.result()

    def exit_fault(self, code: int | None) -> Fault:
        if code is None:
            return Fault("host", f"the process that supervises {self.name} was ended from outside")
        if code < 0:
            return Fault("exit", f"{self.name} was ended by signal {-code} ({signal.strsignal(-code)})", code)
        return Fault("exit", f"{self.name} exited with code {code}", code)

    def tree(self) -> list[psutil.Process]:
        """The command's process and all its descendants."""
        with suppress(psutil.Error):
            return psutil.Process(self._guard_pid).children(recursive=True)
        return []

    def listening_addresses(self) -> set[tuple[str, int]]:
        return {address for process in self.tree() for address in _listening_addresses(process)}

    def listener_on(self, port: int | None) -> psutil.Process | None:
        """The process that listens on `port`: the server itself, beneath any wrappers."""
        for process in self.tree():
            if any(own_port == port for _, own_port in _listening_addresses(process)):
                return process
        return None


class UnseenProcess(Process):
    """A server that someone else started. Its processes are unknown, and it is never seen to exit."""

    def __init__(self, name: str) -> None:
        self.name = name

    async def exits_within(self, timeout: float) -> bool:
        return False

    async def while_alive(self, work: Awaitable[T]) -> T:
        return await work

    def tree(self) -> list[psutil.Process]:
        return []


def _listening_addresses(process: psutil.Process) -> list[tuple[str, int]]:
    with suppress(psutil.Error):
        sockets = process.net_connections("tcp")
        return [(each.laddr.ip, each.laddr.port) for each in sockets if each.laddr and each.status == "LISTEN"]
    return []
