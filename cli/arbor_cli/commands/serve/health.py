"""A service's health over HTTP, on loopback. It is answered from the service's own loop, so a hung one is silent."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from arbor_schemas.errors import BadInput


@asynccontextmanager
async def reporting(port: int, well: Callable[[], bool]) -> AsyncIterator[None]:
    async def answer(_: web.BaseRequest) -> web.Response:
        return web.Response(text="ok\n") if well() else web.Response(status=503, text="not following the log\n")

    await (runner := web.ServerRunner(web.Server(answer, access_log=None))).setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise BadInput(f"--health: {error.strerror}; choose another port") from None
        yield
    finally:
        await runner.cleanup()
