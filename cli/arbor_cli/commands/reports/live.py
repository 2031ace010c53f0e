"""`arbor ui`. A page asks for its next version and is answered when there is one, so a quiet log costs nothing."""

import asyncio
import os
import secrets
import socket
import time
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from arbor_cli.commands.history.queries import used_home
from arbor_cli.connection import Connector
from arbor_cli.report import pages, sources
from arbor_cli.signals import cancel_on_signals
from arbor_cli.view import text
from arbor_eventstore.log import Log
from arbor_schemas.errors import BadInput

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")  # on any port, for the sake of ssh -L
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # each page carries the rest
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_LOOK_EVERY = 5  # seconds: a campaign that is killed says nothing in the log
_LONGEST_WAIT = 120  # seconds: browsers give up on a request after 300
_REST = 20  # times as long as an update took to make, before the next, since this host may be measuring


def serve(port: int) -> None:
    with _listen(port) as listener, Connector.open(used_home()) as connector, suppress(asyncio.CancelledError):
        asyncio.run(_serve(connector, listener))


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInput(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; give another --port") from None


async def _serve(connector: Connector, listener: socket.socket) -> None:
    cancel_on_signals()
    async with connector.log(role=None) as log:
        site = _Site(connector, log)
        runner = web.AppRunner(site.application(), access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            print(f"http://127.0.0.1:{listener.getsockname()[1]}/{site.secret}/", flush=True)
            text.print_notice(
                "Anyone on this machine who has that address can read the campaigns. Ctrl-C stops serving."
            )
            await log.until(lambda: False)  # raises if the log is lost
        finally:
            await runner.cleanup()


class _Site:
    def __init__(self, connector: Connector, log: Log) -> None:
        self.secret = secrets.token_hex(16)
        self._way, self._log = connector, log
        self._rested = 0.0

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard])
        application.router.add_get("/{secret}/{campaign:[^/]*}", self._page)
        return application

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if host not in _LOOPBACK and host.rpartition(":")[0] not in _LOOPBACK:
            raise web.HTTPForbidden(text="This server answers to 127.0.0.1 and localhost alone.")
        if not secrets.compare_digest(ascii(request.path[1:].partition("/")[0]), ascii(self.secret)):
            raise web.HTTPForbidden(text="Open the whole address that arbor ui printed.")
        return await handler(request)

    async def _page(self, request: web.Request) -> web.Response:
        """A campaign's, or else the list. With `after`, only its sections, once they differ from that version."""
        campaign, after = request.match_info["campaign"], request.query.get("after")
        if campaign and campaign not in self._log.states:
            raise web.HTTPNotFound(text="There is no such campaign.")
        if after and not await self._changed(campaign, after):
            return web.Response(status=204, headers=_HEADERS)
        began = time.process_time()
        version, page = self._version(campaign), await self._sections(campaign)
        if after:
            self._rested = time.monotonic() + _REST * (time.process_time() - began)
        else:
            title = self._log.states[campaign].spec.name if campaign else "Campaigns"
            page = pages.whole(page, title, version, charted=bool(campaign))
        return web.Response(text=page, content_type="text/html", headers=_HEADERS | {"Arbor-Version": version})

    async def _changed(self, campaign: str, version: str) -> bool:
        for _ in range(_LONGEST_WAIT // _LOOK_EVERY):
            if await self._log.until(lambda: self._version(campaign) != version, _LOOK_EVERY):
                await asyncio.sleep(self._rested - time.monotonic())
                return True
        return False

    def _version(self, campaign: str) -> str:
        shown = [state for state in self._log.states.values() if campaign in ("", state.id)]
        marks = tuple((self._log.ledgers[state.id].position, sources.status(self._way, state)) for state in shown)
        return str(hash(marks))

    async def _sections(self, campaign: str) -> str:
        if not campaign:
            return pages.index([(state, sources.status(self._way, state)) for state in self._log.states.values()])
        return pages.campaign(await sources.from_log(self._way, self._log, campaign))
