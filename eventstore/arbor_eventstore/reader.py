"""Reads the log in order and without a gap.

A broker stores subjects and headers that stop nats-py's parser for good, so no entry is ever delivered as a NATS
message. Each is fetched with STREAM.MSG.GET, whose reply is JSON.
"""

import asyncio
import base64
import re
from collections.abc import Callable
from datetime import datetime

from arbor_eventstore.broker.connection import Connection, Json, cancel, payload
from arbor_eventstore.broker.streams import LOG
from arbor_schemas.protocol.signing import Entry

SIGNATURE = "Arbor-Signature"
_SIGNATURE_HEADER = re.compile(rb"\r\n%b: *([0-9a-fA-F]{128})\r\n" % SIGNATURE.encode())
_BACKLOG = 8  # entries in a row, after which the rest are fetched in batches
_GROWTH = 8  # so a batch grows as long as one entry in eight is of the campaign that is read
_MAX_BATCH = 512  # entries
_MAX_BATCH_BYTES = 4 << 20
_YIELD_EVERY = 16  # entries, after which other tasks get to run

Receiver = Callable[[int, Entry], object]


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
            message = await self._connection.message(LOG, seq=self.sequence + 1, next_by_subj=self.subjects)
            if not message:
                return
            self._deliver(message)
        await self.read_to(await self.last_sequence())

    async def read_to(self, last: int) -> None:
        """Reads a backlog in batches, and fetches each while the one before is being folded."""
        # One request at first, since the broker may have to search all of a long log for each.
        fetching = asyncio.create_task(self._fetch(self.sequence + 1, 1, last))
        try:
            while batch := await fetching:
                fetching = asyncio.create_task(self._fetch(batch[-1]["seq"] + 1, _next_batch_size(batch), last))
                for number, message in enumerate(batch):
                    if number % _YIELD_EVERY == 0:
                        await asyncio.sleep(0)
                    self._deliver(message)
        finally:
            await cancel(fetching)

    async def _fetch(self, start: int, count: int, last: int) -> list[Json]:
        """Asks for the first entry from each of `count` sequences. Where other campaigns wrote, answers repeat."""
        sequences = range(start, min(start + count, last + 1))
        answers = await self._connection.messages(LOG, sequences, self.subjects)
        found = {message["seq"]: message for message in answers if message["seq"] <= last}
        return list(found.values())

    def _deliver(self, message: Json) -> None:
        self.sequence = message["seq"]
        self._receive(self.sequence, to_entry(message))


def _next_batch_size(batch: list[Json]) -> int:
    """It grows while the entries lie close together and are small."""
    size = sum(len(message.get("data") or "") for message in batch)
    affordable = _MAX_BATCH_BYTES * len(batch) // max(size, 1)
    return max(1, min(_GROWTH * (len(batch) + 1), affordable, _MAX_BATCH))


def to_entry(message: Json) -> Entry:
    """As docs/protocol.md defines it, so that every member computes the same running hash."""
    signed = _SIGNATURE_HEADER.search(base64.b64decode(message.get("hdrs") or ""))
    signature = signed[1].decode() if signed else ""
    time = datetime.fromisoformat(message["time"]).timestamp()  # cut to microseconds, not rounded
    return Entry(message["subject"], payload(message), signature, time)
