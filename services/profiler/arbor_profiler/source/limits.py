"""Limits on the time, memory and file size of a build, a gate or a specialist's command."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from arbor_profiler.errors import Fault
from arbor_profiler.process.handle import Process
from arbor_profiler.process.launcher import Launcher

_MAX_MEMORY_SHARE = 0.5  # of the host's
_MAX_FILE_BYTES = 16 << 30
_POLL_INTERVAL = 0.25


async def run_with_limits(launcher: Launcher, words: Sequence[str], timeout: float) -> None:
    """Raises `Fault` unless the command succeeds within the limits. The launcher limits its output."""
    if launcher.sandbox:
        prlimit = ("prlimit", f"--fsize={_MAX_FILE_BYTES}", "--core=0", "--")
        launcher = replace(launcher, sandbox=(*launcher.sandbox, *prlimit))
    max_memory = _MAX_MEMORY_SHARE * psutil.virtual_memory().total
    async with launcher.start(Path(words[0]).name, words) as process:
        try:
            async with asyncio.timeout(timeout):
                while not await process.exits_within(_POLL_INTERVAL):
                    if _resident_bytes(process) >= max_memory:
                        raise Fault("error", f"{process.name} took too much memory")
        except TimeoutError:
            raise Fault("error", f"{process.name} took too much time") from None
        await process.wait_for_success()


def _resident_bytes(process: Process) -> int:
    total = 0
    for member in process.tree():
        with suppress(psutil.Error):
            total += member.memory_info().rss
    return total
