"""Ending in good order."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def cancel_on_signals() -> Callable[[], None]:
    """The first signal cancels the current task, as calling the result does. Later ones let it clean up."""
    task = asyncio.current_task()
    assert task

    def cancel() -> None:
        if not asked.is_set():
            asked.set()
            task.cancel()

    asked = asyncio.Event()
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # ignored under nohup
    for number in (signal.SIGINT, signal.SIGTERM, *hangup):
        asyncio.get_running_loop().add_signal_handler(number, cancel)
    return cancel


async def first(*jobs: Coroutine[Any, Any, T]) -> T:
    """The result, or the error, of whichever job ends first. The others are cancelled."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in done).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
