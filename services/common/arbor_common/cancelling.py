"""Waiting for a task to clean up, however often the waiter is cancelled."""

import asyncio
from typing import Any


async def wait_despite_cancellation(task: asyncio.Future[Any]) -> None:
    """Delays a cancellation until the task is done, so that no caller goes on while the task's commands still run."""
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation
