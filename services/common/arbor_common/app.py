"""A service as a FastStream app: its lifespan connects, its subscribers answer the broker, and it follows the log."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import structlog
from faststream import FastStream
from faststream.message import StreamMessage
from faststream.nats import NatsBroker, NatsJWT
from nats.aio.client import Client
from nats.errors import Error as NatsError

from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.broker.credentials import Access, Credentials, client_options
from arbor_eventstore.broker.streams import ALIVE_SUBJECT
from arbor_eventstore.log import Log

_STOP_TIMEOUT = 2  # seconds; for the calls that are being answered

Work = Callable[[Log], Awaitable[None]]
logger = structlog.get_logger()


@dataclass(frozen=True)
class Settings:
    credentials: Credentials
    campaign: str | None = None  # serve no other
    cache: Path | None = None  # for snapshots of the fold
    health_port: int | None = None


class ServiceApp(FastStream):
    """Runs `work` for as long as it serves. A service adds subscribers of its own to `peer_broker`."""

    def __init__(self, settings: Settings, work: Work) -> None:
        credentials = settings.credentials
        store = _BrokerConnection(credentials)
        peers = _BrokerConnection(credentials.peer_access) if credentials.peer_access else store
        self._connections = [store] if peers is store else [store, peers]
        super().__init__(*(each.broker for each in self._connections), lifespan=self._lifespan, logger=None)
        self.log = Log(credentials, store, peers, settings.campaign, cache=settings.cache)
        self.peer_broker = peers.broker
        self._health_port = settings.health_port
        self._work = work
        self.caught_up = asyncio.Event()

        @store.broker.subscriber(self.log.follower.wake_up_subject, no_reply=True)
        async def wake_up() -> None:
            self.log.follower.wake_up()

        @peers.broker.subscriber(f"{ALIVE_SUBJECT}.{self.log.author.process}")
        async def answer_liveness_check() -> bytes:
            """A process keeps its claims for as long as it answers."""
            return b""

    async def serve(self) -> None:
        """Until it is cancelled. `FastStream.run` would stop the brokers before the work had cleaned up."""
        async with self.lifespan_context(), self._started(), self.log.following():
            self.caught_up.set()
            logger.info("serving", member=self.log.author.identity.certificate.name)
            await self._work(self.log)

    async def is_healthy(self) -> bool:
        pings = [await connection.broker.ping(timeout=0.1) for connection in self._connections]
        return self.caught_up.is_set() and all(pings) and self.log.connected

    @asynccontextmanager
    async def _lifespan(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if self._health_port:  # first, so that it reports the wait for the broker
                from arbor_common import health

                await stack.enter_async_context(health.serving(self._health_port, self.is_healthy))
            for connection in self._connections:
                await stack.enter_async_context(connection)
            yield

    @asynccontextmanager
    async def _started(self) -> AsyncIterator[None]:
        await self.start()
        try:
            yield
        finally:
            await asyncio.gather(*map(_stop_subscribers, self._connections))


class _BrokerConnection(Connection):
    """A connection whose client belongs to a FastStream broker."""

    def __init__(self, access: Access) -> None:
        super().__init__(access, patient=True)
        options = client_options(access)
        security = None
        if access.jwt:
            security = NatsJWT(
                options["user_jwt_cb"],
                options["signature_cb"],
                ssl_context=options["tls"],
                tls_hostname=options["tls_hostname"],
            )
        self.broker = NatsBroker(
            access.servers,
            security=security,
            inbox_prefix=options["inbox_prefix"],
            decoder=_raw_body,
            logger=None,
            **self.retry_options,
        )

    async def open_client(self) -> Client:
        return await self.broker.connect()


async def _stop_subscribers(connection: _BrokerConnection) -> None:
    """`NatsBroker.stop` would also drain the client, which waits for a broker that is gone, even when cancelled."""
    for subscriber in connection.broker.subscribers:
        with suppress(NatsError, TimeoutError):
            await asyncio.wait_for(subscriber.stop(), _STOP_TIMEOUT)


async def _raw_body(message: StreamMessage[object]) -> bytes:
    """No subscriber reads a body, so junk in one must not keep it from answering."""
    return bytes(message.body)
