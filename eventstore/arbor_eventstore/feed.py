"""Reads the log in order and without a gap, through pull consumers that are replaced at any doubt.

A consumer's name and its inbox are random and never shown to another member, so none can use, delete or feed it.
"""

import asyncio
import json
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime

from nats.errors import Error as NatsError

from arbor_eventstore.broker.connection import Connection, LogUnavailable
from arbor_eventstore.broker.streams import LOG
from arbor_eventstore.broker.wire import Frame
from arbor_eventstore.clock import Clock
from arbor_schemas.protocol.signing import Entry

SIGNATURE = "Arbor-Signature"
_SIGNED = re.compile(rb"\r\n%b: *([0-9a-fA-F]{128})\r\n" % SIGNATURE.encode())
_SECOND = 10**9
_BATCH = 2000
_PULL = json.dumps({"batch": _BATCH, "max_bytes": 4 << 20, "expires": 30 * _SECOND, "idle_heartbeat": _SECOND}).encode()
_PULL_ENDED = re.compile(rb"NATS/1.0 (408|409 Message Size)")
_NO_NEWS = (b"NATS/1.0 100", b"NATS/1.0 409 Batch Completed")  # a heartbeat; 2.10's word on the previous pull
_SILENCE = 3  # seconds without a heartbeat
_LIFETIME = 600  # seconds; each new consumer also sets the clock
_TURN = 50  # entries, after which other tasks get to run
_RECONNECTED: Frame = (b"", b"", b"reconnected", b"")


class Feed:
    def __init__(
        self, connection: Connection, clock: Clock, subjects: str, receive: Callable[[int, Entry], None]
    ) -> None:
        self.sequence = 0  # in the stream, of the last entry received
        self._connection, self._clock, self._subjects, self._receive = connection, clock, subjects, receive
        self._delivered = 0  # by the current consumer
        self._attempts = 0  # to create the next one

    async def last(self) -> int:
        """The sequence at which the feed has caught up."""
        message = await self._connection.message(LOG, last_by_subj=self._subjects)
        return int(message["seq"]) if message else 0

    async def run(self, started: Callable[[], None]) -> None:
        while not self._connection.refusal:
            try:
                async with self._consumer() as (pull, inbox, frames):
                    started()
                    usable, retirement = True, time.monotonic() + _LIFETIME
                    while usable and time.monotonic() < retirement:
                        await self._connection.client.publish(pull, _PULL, reply=inbox)
                        usable = await self._take(frames)
            except (NatsError, TimeoutError) as error:
                self._connection.note(error)
                await asyncio.sleep(0.2)
        raise LogUnavailable(self._connection.refusal)

    @asynccontextmanager
    async def _consumer(self) -> AsyncIterator[tuple[str, str, asyncio.Queue[Frame]]]:
        wire, api, frames = self._connection.client, f"{self._connection.api}.CONSUMER", asyncio.Queue[Frame]()
        await self._create(name := secrets.token_hex(16))
        subscription = await wire.subscribe(f"{wire.new_inbox()}.{secrets.token_hex(16)}")
        wire.taps[subscription._id] = frames.put_nowait
        self._connection.on_reconnect = lambda: frames.put_nowait(_RECONNECTED)
        try:
            yield f"{api}.MSG.NEXT.{LOG}.{name}", subscription.subject, frames
        finally:
            del wire.taps[subscription._id]
            with suppress(NatsError):
                await subscription.unsubscribe()
                await wire.publish(f"{api}.DELETE.{LOG}.{name}", reply=subscription.subject)

    async def _create(self, name: str) -> None:
        config = {
            "name": name,
            "filter_subject": self._subjects,
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": self.sequence + 1,
            "ack_policy": "none",
            "inactive_threshold": 30 * _SECOND,
            "num_replicas": 1,
            "mem_storage": True,
        }
        request, asked = json.dumps({"stream_name": LOG, "config": config}).encode(), time.monotonic()
        self._attempts += self._connection.client.is_connected
        wait = min(0.25 * self._attempts, 10)  # short at first: a cluster may place it on a server that has died
        info = await self._connection.ask(f"{self._connection.api}.CONSUMER.CREATE.{LOG}.{name}", request, wait)
        self._clock.witness(datetime.fromisoformat(info["created"]).timestamp(), asked)
        self._delivered = self._attempts = 0

    async def _take(self, frames: asyncio.Queue[Frame]) -> bool:
        """Until this pull has had all its answers. False if the consumer is of no more use."""
        full = self._delivered + _BATCH
        while self._delivered < full:
            subject, reply, headers, data = await _next(frames) if frames.empty() else frames.get_nowait()
            if reply:  # only stored messages have one, so no header can pass for the broker's word
                self._deliver(subject, reply, headers, data)
                if not (headers or data):  # between accounts that ends the answers, and the rest are dropped
                    return False
                if not self._delivered % _TURN:
                    await asyncio.sleep(0)
            elif _PULL_ENDED.match(headers):
                break
            elif not headers.startswith(_NO_NEWS):
                raise NatsError(headers.partition(b"\r")[0].decode(errors="replace"))
            elif (sent := re.search(rb"Nats-Last-Consumer: (\d+)", headers)) and int(sent[1]) > self._delivered:
                raise NatsError("a delivery was lost")
        return True

    def _deliver(self, subject: bytes, reply: bytes, headers: bytes, data: bytes) -> None:
        reply, routed, head = reply.partition(b"@")
        if routed:  # between servers the subject follows an @, and older ones split at the last
            subject = (
                head if subject.startswith((b"_INBOX.", b"_R_.")) and head.endswith(b"@") else head + b"@" + subject
            )
        words = reply.split(b".")
        sequence, delivery, nanoseconds = map(int, words[5:8] if len(words) == 9 else words[7:10])
        if delivery != self._delivered + 1:
            raise NatsError("a delivery was lost")
        self._delivered = delivery
        if sequence > self.sequence:  # a replica that lags starts earlier than it was asked to
            self.sequence = sequence
            signature = signed[1].decode() if (signed := _SIGNED.search(headers)) else ""
            self._receive(sequence, Entry(_text(subject), data, signature, nanoseconds // 1000 / 1e6))


def _text(subject: bytes) -> str:
    """As the broker itself gives it in JSON, so that every reader hashes the same text."""
    if subject.isascii():
        return subject.decode()
    return re.sub("[\udc80-\udcff]", "\ufffd", subject.decode(errors="surrogateescape"))


async def _next(frames: asyncio.Queue[Frame]) -> Frame:
    with suppress(TimeoutError):
        async with asyncio.timeout(_SILENCE):
            return await frames.get()
    await asyncio.sleep(0.05)  # it may be this process that was busy
    if frames.empty():
        raise NatsError("the log's feed fell silent")
    return frames.get_nowait()
