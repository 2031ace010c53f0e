"""A service's health over HTTP, on loopback. It is answered from the service's own loop, so a hung one is silent."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import uvicorn
from faststream.asgi import AsgiResponse, get

from arbor_schemas.errors import BadInput


@asynccontextmanager
async def serving(port: int, is_healthy: Callable[[], Awaitable[bool]]) -> AsyncIterator[None]:
    @get
    async def health(_: object) -> AsgiResponse:
        if await is_healthy():
            return AsgiResponse(b"ok\n", status_code=200)
        return AsgiResponse(b"not following the log\n", status_code=503)

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInput(f"--health: {error.strerror}; choose another port") from None
    server = _EmbeddedServer(uvicorn.Config(health, interface="asgi3", lifespan="off", log_config=None))
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = server.force_exit = True
        await task


class _EmbeddedServer(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Signals are the service's to handle."""
        return nullcontext()
