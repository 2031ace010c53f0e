"""A member's connection to the log: it follows campaigns through the fold, and appends signed events."""

import asyncio
import hashlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import structlog
from faststream.nats import JStream, NatsBroker
from faststream.nats.annotations import NatsMessage
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.js.api import StreamConfig
from nats.js.errors import NotFoundError

from arbor_eventstore.artifacts import Artifacts
from arbor_eventstore.credentials import Credentials
from arbor_schemas.author import Author
from arbor_schemas.events import Event
from arbor_schemas.fold import Ledger, fold
from arbor_schemas.signing import SUBJECT, Entry
from arbor_schemas.state import State

STREAM = "ARBOR"
SIGNATURE = "Arbor-Signature"
_PATIENCE = 60  # seconds of retrying an append; well inside the broker's two-minute duplicate window

T = TypeVar("T")
logger = structlog.get_logger()


class LogUnavailable(Exception):
    pass


class Log:
    def __init__(self, credentials: Credentials, client: Client, on_entry: Callable[[Entry], None] | None) -> None:
        self.author = Author(credentials.identity, secrets.token_hex(8))
        self.client = client
        self.ledgers: dict[str, Ledger] = {}  # in order of first appearance
        self._stream = client.jetstream()
        self.artifacts = Artifacts(self._stream)
        self._on_entry = on_entry
        self._sequence = 0  # in the stream, of the last entry folded
        self._moved = asyncio.Event()
        self._appending = asyncio.Lock()
        self._awaited = ""  # the signature of the event being appended
        self._verdict: str | None = None

    @property
    def states(self) -> dict[str, State]:
        """The campaigns of this deployment. One under another root key has no say on this host."""
        root = self.author.identity.root_key
        states = ((name, ledger.state) for name, ledger in self.ledgers.items())
        return {name: state for name, state in states if state and state.started.root_key == root}

    async def append(self, campaign: str, event: Event) -> str | None:
        """Store an event and wait until it is folded. Returns why it is void, if it is."""
        async with self._appending:  # serials must reach the log in order
            before = self.ledgers.get(campaign) or Ledger(campaign)
            subject, data, signature = self.author.write(before, event)
            # Ids are shared by the whole stream: one that nobody can guess cannot be used to swallow this event.
            headers = {SIGNATURE: signature, "Nats-Msg-Id": hashlib.sha256(signature.encode()).hexdigest()}
            self._awaited, self._verdict = signature, None
            stored = await _retrying(lambda: self._stream.publish(subject, data, timeout=2, headers=headers))
            await self.until(lambda: self._sequence >= stored.seq)
            return self._verdict

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Wait until the condition holds, testing it after each entry. False if the time ran out."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    await self._moved.wait()
        return bool(condition())

    def _receive(self, message: Msg) -> None:
        if message.metadata.sequence.stream <= self._sequence:
            return  # delivered again
        signature = (message.headers or {}).get(SIGNATURE, "")
        entry = Entry(message.subject, message.data, signature, message.metadata.timestamp.timestamp())
        ledger = fold(self.ledgers.get(entry.campaign) or Ledger(entry.campaign), entry)
        self.ledgers[entry.campaign] = ledger
        self._sequence = message.metadata.sequence.stream
        if signature == self._awaited:
            self._awaited, self._verdict = "", ledger.voids.get(ledger.position)
        if self._on_entry:
            self._on_entry(entry)
        self._moved.set()
        self._moved = asyncio.Event()

    async def _catch_up(self, subjects: str) -> None:
        with suppress(NotFoundError):
            last = await self._stream.get_last_msg(STREAM, subjects)
            await self.until(lambda: self._sequence >= (last.seq or 0))


@asynccontextmanager
async def connect(
    credentials: Credentials, campaign: str | None = None, on_entry: Callable[[Entry], None] | None = None
) -> AsyncIterator[Log]:
    """Follow one campaign, or all. The log is yielded once everything stored so far has been folded."""
    broker = NatsBroker(
        credentials.servers,
        max_reconnect_attempts=-1,
        reconnect_time_wait=1,
        error_cb=_report,
        logger=None,
    )
    subjects = f"{SUBJECT}.{campaign or '*'}.>"

    @broker.subscriber(
        subjects,
        stream=JStream(STREAM, declare=False),
        ordered_consumer=True,
        idle_heartbeat=1,  # notices a restarted broker in seconds
        no_reply=True,
        decoder=_undecoded,  # the fold alone reads the bytes, junk included
    )
    async def follow(message: NatsMessage) -> None:
        log._receive(message.raw_message)

    try:
        try:
            client = await asyncio.wait_for(broker.connect(), 10)
        except (TimeoutError, OSError, NatsError) as error:
            raise LogUnavailable("the broker does not answer") from error
        log = Log(credentials, client, on_entry)
        await _declare(client)
        await broker.start()
        await log._catch_up(subjects)
        yield log
    finally:
        with suppress(TimeoutError, NatsError):
            await asyncio.wait_for(broker.stop(), 2)


async def _declare(client: Client) -> None:
    stream = client.jetstream()
    try:
        await stream.stream_info(STREAM)
    except NotFoundError:
        await stream.add_stream(StreamConfig(STREAM, subjects=[f"{SUBJECT}.>"], deny_delete=True, deny_purge=True))


async def _retrying(call: Callable[[], Awaitable[T]]) -> T:
    deadline = asyncio.get_running_loop().time() + _PATIENCE
    while True:
        try:
            return await call()
        except (NatsError, TimeoutError) as error:
            if asyncio.get_running_loop().time() > deadline:
                raise LogUnavailable(f"the broker did not store an event: {error}") from error
            await asyncio.sleep(0.25)


async def _undecoded(_: object) -> bytes:
    return b""


async def _report(error: Exception) -> None:
    logger.debug("broker connection", error=str(error))
