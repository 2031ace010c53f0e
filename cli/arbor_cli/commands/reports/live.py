"""`arbor ui`. Each page long-polls for its next version, so an idle campaign costs nothing."""

import asyncio
import os
import secrets
import socket
import time
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from arbor_cli.commands.selection import existing_home
from arbor_cli.connection import Connector
from arbor_cli.report import pages, sources
from arbor_cli.signals import cancel_on_signals
from arbor_cli.view import text
from arbor_eventstore.log import Log
from arbor_schemas.errors import BadInput
from arbor_schemas.state import State

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")  # on any port, so that ssh -L works
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the rest of the policy is in each page's <meta>
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_POLL_INTERVAL = 5  # seconds; a campaign that is killed writes no event, so its status must be polled
_LONG_POLL_TIMEOUT = 120  # seconds; browsers give up on a request after 300
_COOLDOWN_FACTOR = 20  # the pause after an update, as a multiple of its CPU time, since this host may be measuring


def serve(port: int) -> None:
    with _listen(port) as listener, Connector.open(existing_home()) as connector, suppress(asyncio.CancelledError):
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
        self._connector = connector
        self._log = log
        self._cooldown_until = 0.0

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._check_access])
        application.router.add_get("/{secret}/{campaign:[^/]*}", self._page)
        return application

    @web.middleware
    async def _check_access(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if host not in _LOOPBACK and host.rpartition(":")[0] not in _LOOPBACK:
            raise web.HTTPForbidden(text="This server answers only to 127.0.0.1 and localhost.")
        given_secret = request.path.removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(ascii(given_secret), ascii(self.secret)):  # it takes only ASCII strings
            raise web.HTTPForbidden(text="Open the whole address that arbor ui printed.")
        return await handler(request)

    async def _page(self, request: web.Request) -> web.Response:
        """A campaign's page, or the list of campaigns. With `?after=VERSION`, only its sections, once they change."""
        campaign = request.match_info["campaign"]
        known_version = request.query.get("after")
        if campaign and campaign not in self._log.states:
            raise web.HTTPNotFound(text="There is no such campaign.")
        if known_version and not await self._wait_for_change(campaign, known_version):
            return web.Response(status=204, headers=_HEADERS)
        cpu_start = time.process_time()
        version = self._version(campaign)
        html = await self._sections(campaign)
        if known_version:
            self._cooldown_until = time.monotonic() + _COOLDOWN_FACTOR * (time.process_time() - cpu_start)
        else:
            title = self._log.states[campaign].spec.name if campaign else "Campaigns"
            html = pages.full_page(html, title, version, with_charts=bool(campaign))
        return web.Response(text=html, content_type="text/html", headers=_HEADERS | {"Arbor-Version": version})

    async def _wait_for_change(self, campaign: str, known_version: str) -> bool:
        """False on a timeout."""
        for _ in range(_LONG_POLL_TIMEOUT // _POLL_INTERVAL):
            if await self._log.until(lambda: self._version(campaign) != known_version, _POLL_INTERVAL):
                await asyncio.sleep(self._cooldown_until - time.monotonic())
                return True
        return False

    def _version(self, campaign: str) -> str:
        """Changes with each event and each change of status of the campaigns that the page shows."""
        shown = [self._log.states[campaign]] if campaign else self._log.states.values()
        progress = tuple((self._log.ledgers[state.id].position, self._status(state)) for state in shown)
        return str(hash(progress))

    async def _sections(self, campaign: str) -> str:
        if not campaign:
            return pages.index_section([(state, self._status(state)) for state in self._log.states.values()])
        return pages.campaign_sections(await sources.from_log(self._connector, self._log, campaign))

    def _status(self, state: State) -> str:
        return sources.campaign_status(self._connector, state)
