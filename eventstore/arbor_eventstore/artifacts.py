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
        self.data[digest := _digest(data)] = data
        return digest

    async def get(self, digest: str) -> bytes:
        return self.data[digest]


class Artifacts:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def put(self, data: bytes) -> str:
        if await self._find(digest := _digest(data)) is None:
            await self._connection.store(
                f"{ARTIFACT_SUBJECT}.{digest}", data if len(data) <= _CHUNK else await self._cut(data)
            )
        return digest

    async def get(self, digest: str) -> bytes:
        if not re.fullmatch(r"[0-9a-f]{64}", digest) or (data := await self._find(digest)) is None:
            raise ArtifactMissing(f"artifact {digest} is not stored")
        return data

    async def _cut(self, data: bytes) -> bytes:
        index = b"chunks"
        for start in range(0, len(data), _CHUNK):
            index += b" %d" % await self._connection.store(f"{ARTIFACT_SUBJECT}.chunk", data[start : start + _CHUNK])
        return index

    async def _find(self, digest: str) -> bytes | None:
        async for data in self._candidates(f"{ARTIFACT_SUBJECT}.{digest}"):
            if _digest(data) == digest or (
                _INDEX.fullmatch(data) and _digest(data := await self._join(data)) == digest
            ):
                return data
        return None

    async def _candidates(self, subject: str) -> AsyncIterator[bytes]:
        """The newest, which the broker finds at once; then the others."""
        if not (newest := await self._connection.message(ARTIFACTS, last_by_subj=subject)):
            return
        yield payload(newest)
        after = 0
        while (found := await self._connection.message(ARTIFACTS, seq=after + 1, next_by_subj=subject)) and (
            after := found["seq"]
        ) < newest["seq"]:
            yield payload(found)

    async def _join(self, index: bytes) -> bytes:
        sequences = sorted(set(map(int, index.split()[1:])))  # each once, so junk is no larger than what is stored
        return b"".join(
            [payload(await self._connection.message(ARTIFACTS, seq=sequence) or {}) for sequence in sequences]
        )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
