"""Bulk that events refer to, stored on JetStream under its SHA-256."""

import hashlib
import io

from nats.js import JetStreamContext
from nats.js.errors import NotFoundError
from nats.js.object_store import ObjectStore

BUCKET = "arbor-artifacts"


class ArtifactMissing(Exception):
    pass


class Artifacts:
    def __init__(self, stream: JetStreamContext) -> None:
        self._stream = stream

    async def put(self, data: bytes) -> str:
        digest, bucket = hashlib.sha256(data).hexdigest(), await self._bucket()
        try:
            await bucket.get_info(digest)
        except NotFoundError:
            await bucket.put(digest, data)
        return digest

    async def get(self, digest: str) -> bytes:
        buffer = io.BytesIO()  # without `writeinto`, reading is quadratic
        try:
            await (await self._bucket()).get(digest, writeinto=buffer)
        except NotFoundError as error:
            raise ArtifactMissing(f"artifact {digest} is not stored") from error
        if hashlib.sha256(data := buffer.getvalue()).hexdigest() != digest:
            raise ArtifactMissing(f"artifact {digest} has been altered")
        return data

    async def _bucket(self) -> ObjectStore:
        try:
            return await self._stream.object_store(BUCKET)
        except NotFoundError:
            return await self._stream.create_object_store(BUCKET)
