"""Reads the log in order and without a gap.

A broker stores subjects and headers that stop nats-py's parser for good, so no entry is ever delivered as a NATS
message. Each is fetched with STREAM.MSG.GET, whose reply is JSON.
"""

import asyncio
import base64
import re
from collections import deque
from collections.abc import Callable
from datetime import datetime

from arbor_eventstore.broker.connection import Connection, Json, cancel, payload
from arbor_eventstore.broker.streams import LOG
from arbor_schemas.protocol.signing import Entry

SIGNATURE = "Arbor-Signature"
_SIGNATURE_HEADER = re.compile(rb"\r\n%b: *([0-9a-fA-F]{128})\r\n" % SIGNATURE.encode())
_BACKLOG = 8  # entries in a row, after which the rest are fetched in parallel
_RANGES_IN_FLIGHT = 32  # so many of the largest replies still fit the broker's buffer for one client
_RANGE = 32  # sequences

Receiver = Callable[[int, Entry], None]


class Reader:
    def __init__(self, connection: Connection, subjects: str, receive: Receiver, after: int = 0) -> None:
        self.sequence = after  # in the stream, of the last entry received
        self.subjects = subjects
        self._connection = connection
        self._receive = receive

    async def last_sequence(self) -> int:
        message = await self._connection.message(LOG, last_by_subj=self.subjects)
        return int(message["seq"]) if message else 0

    async def read_new(self) -> None:
        """Reads what has been stored since the last call. That is seldom more than an entry or two."""
        for _ in range(_BACKLOG):
            message = await self._first_from(self.sequence + 1)
            if not message:
                return
            self._deliver(message)
        await self.read_to(await self.last_sequence())

    async def read_to(self, last: int) -> None:
        """Fetches consecutive ranges side by side, which hides the round trips, and delivers them in order."""
        fetches = deque[asyncio.Task[tuple[list[Json], int]]]()
        start = self.sequence + 1
        try:
            while fetches or start <= last:
                while len(fetches) < _RANGES_IN_FLIGHT and start <= last:
                    stop = min(start + _RANGE, last + 1)
                    fetches.append(asyncio.create_task(self._fetch_range(start, stop)))
                    start = stop
                messages, following = await fetches[0]
                fetches.popleft()
                start = max(start, following)  # skips what other campaigns wrote
                for message in messages:
                    self._deliver(message)
                await asyncio.sleep(0)
        finally:
            for fetch in fetches:
                await cancel(fetch)

    async def _fetch_range(self, start: int, stop: int) -> tuple[list[Json], int]:
        """The messages in `range(start, stop)`, and the earliest sequence at which another can follow."""
        messages: list[Json] = []
        while start < stop:
            message = await self._first_from(start)
            if not message:
                break
            if message["seq"] >= stop:
                return messages, message["seq"]
            messages.append(message)
            start = message["seq"] + 1
        return messages, stop

    async def _first_from(self, sequence: int) -> Json | None:
        return await self._connection.message(LOG, seq=sequence, next_by_subj=self.subjects)

    def _deliver(self, message: Json) -> None:
        self.sequence = message["seq"]
        self._receive(self.sequence, to_entry(message))


def to_entry(message: Json) -> Entry:
    """As docs/protocol.md defines it, so that every member computes the same running hash."""
    signed = _SIGNATURE_HEADER.search(base64.b64decode(message.get("hdrs") or ""))
    signature = signed[1].decode() if signed else ""
    time = datetime.fromisoformat(message["time"]).timestamp()  # cut to microseconds, not rounded
    return Entry(message["subject"], payload(message), signature, time)
