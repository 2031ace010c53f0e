"""A service's app, running inside a test."""

import asyncio
from contextlib import asynccontextmanager

from arbor_common.app import ServiceApp, Settings
from arbor_eventstore.broker.connection import cancel


@asynccontextmanager
async def serving(app):
    """Yields the app's log once it has caught up."""
    task = asyncio.create_task(app.serve())
    try:
        while not await app.is_healthy():
            if task.done():
                task.result()
            await asyncio.sleep(0.01)
        yield app.log
    finally:
        task.cancel()
        await asyncio.wait([task], timeout=10)
        await cancel(task)


def idle_app(credentials):
    """It follows the log and answers liveness checks, and does nothing else."""
    return ServiceApp(Settings(credentials), lambda log: asyncio.Event().wait())
