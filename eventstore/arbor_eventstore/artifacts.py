"""Bulk that events refer to, stored on JetStream under its SHA-256.

A message under a digest holds the data itself, or the sequences of its chunks. Any member can store anything there,
and none can remove it, so a reader takes the first that has the right digest.
"""

import hashlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Protocol

from arbor_eventstore.broker.connection import Connection, payload
from arbor_eventstore.broker.streams import ARTIFACT_SUBJECT, ARTIFACTS

_CHUNK = 512 * 1024
_INDEX = re.compile(rb"chunks( [1-9]\d{0,17})+")


class ArtifactMissing(Exception):
    pass


class Store(Protocol):
    async def put(self, data: bytes) -> str: ...
    async def get(self, digest: str) -> bytes: ...


@dataclass
class Held:
    """A store in memory, for launches that no log records."""

    data: dict[str, bytes] = field(default_factory=dict)  # by digest

    async def put(self, data: bytes) -> str:
        digest = _digest(data)
        self.data[digest] = data
        return digest

    async def get(self, digest: str) -> bytes:
        return self.data[digest]


class Artifacts:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def put(self, data: bytes) -> str:
        digest = _digest(data)
        if await self._find(digest) is None:
            stored = data if len(data) <= _CHUNK else await self._store_chunks(data)
            await self._connection.store(f"{ARTIFACT_SUBJECT}.{digest}", stored)
        return digest

    async def get(self, digest: str) -> bytes:
        data = await self._find(digest) if re.fullmatch(r"[0-9a-f]{64}", digest) else None
        if data is None:
            raise ArtifactMissing(f"artifact {digest} is not stored")
        return data

    async def _store_chunks(self, data: bytes) -> bytes:
        """Returns their index."""
        index = b"chunks"
        for start in range(0, len(data), _CHUNK):
            sequence = await self._connection.store(f"{ARTIFACT_SUBJECT}.chunk", data[start : start + _CHUNK])
            index += b" %d" % sequence
        return index

    async def _find(self, digest: str) -> bytes | None:
        async for data in self._candidates(f"{ARTIFACT_SUBJECT}.{digest}"):
            if _digest(data) == digest:
                return data
            if _INDEX.fullmatch(data):
                joined = await self._read_chunks(data)
                if _digest(joined) == digest:
                    return joined
        return None

    async def _candidates(self, subject: str) -> AsyncIterator[bytes]:
        """The newest, which the broker finds at once; then the others."""
        newest = await self._connection.message(ARTIFACTS, last_by_subj=subject)
        if not newest:
            return
        yield payload(newest)
        older = await self._connection.message(ARTIFACTS, seq=1, next_by_subj=subject)
        while older and older["seq"] < newest["seq"]:
            yield payload(older)
            older = await self._connection.message(ARTIFACTS, seq=older["seq"] + 1, next_by_subj=subject)

    async def _read_chunks(self, index: bytes) -> bytes:
        sequences = sorted(set(map(int, index.split()[1:])))  # each once, so junk is no larger than what is stored
        chunks = [await self._connection.message(ARTIFACTS, seq=sequence) for sequence in sequences]
        return b"".join(payload(chunk) for chunk in chunks if chunk)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
