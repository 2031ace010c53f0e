"""Keeps only timings made on an idle machine: on a CPU, one other busy process halves a server's speed."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import psutil

from arbor_cli.local.programs.cache import print_progress
from arbor_schemas.errors import Failed

_SHARE = 0.05  # of the machine, that other processes may use; an idle virtual machine can take 3%
_TRIES = 8

T = TypeVar("T")


async def undisturbed(work: Callable[[], Awaitable[T]]) -> T:
    """Do the work again if others were busy meanwhile. Its result plays no part in that choice."""
    for _ in range(_TRIES):
        start, before = time.monotonic(), _others()
        result = await work()
        share = (_others() - before) / (time.monotonic() - start) / (os.cpu_count() or 1)
        if share <= _SHARE:
            return result
        print_progress(f"Other processes used {share:.0%} of the machine; measuring again")
        await asyncio.sleep(2)
    raise Failed("The machine stayed busy. Stop other work, and run this again.")


def _others() -> float:
    """CPU seconds used so far, less those of this process and its ended descendants."""
    machine = psutil.cpu_times()
    return machine.user + machine.nice + machine.system - sum(os.times()[:4])
