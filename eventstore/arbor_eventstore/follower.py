"""Keeps a reader at the end of the log: it reads when the broker signals a new entry, and polls in case none does.

The signal is the answer to a pull of at most one byte. No entry fits, so as soon as one is stored the broker answers
with a bare status, and junk never reaches the client. That entry stays pending, so each wait takes a new consumer.
A consumer's name and the inbox are random and never shown to another member, so none can use, delete or feed it.
"""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime

from nats.errors import Error as NatsError

from arbor_eventstore.broker.connection import Connection, LogUnavailable, cancel
from arbor_eventstore.broker.credentials import inbox_prefix
from arbor_eventstore.broker.streams import LOG
from arbor_eventstore.clock import Clock
from arbor_eventstore.reader import Reader

POLL_INTERVAL = 1.0  # seconds
_PULL_LIFETIME = 30  # seconds; each new consumer also sets the clock
_RETRY_DELAY = 0.2
_NANOSECONDS = 10**9
_PULL = json.dumps({"batch": 1, "max_bytes": 1, "expires": (_PULL_LIFETIME + 5) * _NANOSECONDS}).encode()


class Follower:
    """Whoever owns the connection subscribes to `wake_up_subject`, and calls `wake_up` for each message."""

    def __init__(self, connection: Connection, clock: Clock) -> None:
        self.wake_up_subject = f"{inbox_prefix(connection.access)}.{secrets.token_hex(16)}"
        self._connection = connection
        self._clock = clock
        self._woken = asyncio.Event()
        self._advanced = asyncio.Event()  # the reader has passed the entry that the consumer waits for

    def wake_up(self) -> None:
        self._woken.set()

    async def run(self, reader: Reader) -> None:
        """Until it is cancelled, or the broker refuses the connection for good."""
        signalling = asyncio.create_task(self._request_signals(reader))
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_INTERVAL):
                        await self._woken.wait()
                self._woken.clear()
                before = reader.sequence
                with suppress(LogUnavailable):  # a command that only watches outlasts an outage of any length
                    await reader.read_new()
                self._connection.raise_if_failed()
                if reader.sequence > before:
                    self._advanced.set()
        finally:
            await cancel(signalling)

    async def _request_signals(self, reader: Reader) -> None:
        failures = 0
        while True:
            self._advanced.clear()
            timeout = min(0.25 * (failures + 1), 10)  # short at first: a cluster may choose a server that has died
            try:
                async with self._pull(reader, timeout):
                    failures = 0
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_PULL_LIFETIME):
                            await self._advanced.wait()
            except (NatsError, TimeoutError):  # the poll carries on meanwhile, and reports what is wrong
                failures += self._connection.client.is_connected
                await asyncio.sleep(_RETRY_DELAY)

    @asynccontextmanager
    async def _pull(self, reader: Reader, timeout: float) -> AsyncIterator[None]:
        client = self._connection.client
        api = f"{self._connection.api}.CONSUMER"
        name = secrets.token_hex(16)
        asked = time.monotonic()
        consumer = await self._connection.ask(f"{api}.CREATE.{LOG}.{name}", _consumer_request(name, reader), timeout)
        self._clock.witness(datetime.fromisoformat(consumer["created"]).timestamp(), asked)
        try:
            await client.publish(f"{api}.MSG.NEXT.{LOG}.{name}", _PULL, reply=self.wake_up_subject)
            yield
        finally:
            with suppress(NatsError):
                await client.publish(f"{api}.DELETE.{LOG}.{name}", reply=client.new_inbox())


def _consumer_request(name: str, reader: Reader) -> bytes:
    config = {
        "name": name,
        "filter_subject": reader.subjects,
        "deliver_policy": "by_start_sequence",
        "opt_start_seq": reader.sequence + 1,
        "ack_policy": "none",
        "inactive_threshold": _PULL_LIFETIME * _NANOSECONDS,
        "num_replicas": 1,
        "mem_storage": True,
    }
    return json.dumps({"stream_name": LOG, "config": config}).encode()
