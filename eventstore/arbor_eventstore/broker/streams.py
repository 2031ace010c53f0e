"""The two append-only streams, the subjects outside them, and the servers that can be trusted with them."""

import re

from nats.aio.client import Client
from nats.js.api import StreamConfig
from nats.js.errors import NotFoundError

from arbor_schemas.protocol.signing import SUBJECT

LOG, ARTIFACTS = "ARBOR", "ARBOR_ARTIFACTS"
ARTIFACT_SUBJECT = "arbor.artifact"
ALIVE_SUBJECT = "arbor.alive"  # calls between members, which no stream stores
WORKBENCH_SUBJECT = "arbor.workbench"
OWN_API, IMPORTED_API = "$JS.API", "arbor.api"  # a member's account knows the calls that it may make by the second
_LARGEST = 700_000  # bytes in a message: in base64 it still fits into one answer


async def declare(client: Client, replicas: int = 1) -> None:
    streams = client.jetstream(timeout=3)
    for name, subject in (LOG, SUBJECT), (ARTIFACTS, ARTIFACT_SUBJECT):
        try:
            await streams.stream_info(name)
        except NotFoundError:
            limits = StreamConfig(name, max_msg_size=_LARGEST, deny_delete=True, deny_purge=True, allow_direct=False)
            await streams.add_stream(limits, subjects=[f"{subject}.>"], num_replicas=replicas)


def release(text: str) -> tuple[int, ...]:
    """The version that a server names; empty, and so older than any, if it names none."""
    match = re.search(r"(\d+)\.(\d+)\.(\d+)", text)
    return tuple(map(int, match.groups())) if match else ()


def is_vulnerable(version: tuple[int, ...]) -> bool:
    """CVE-2025-30215: any user can purge the streams of another account."""
    return version < (2, 10, 27) or version == (2, 11, 0)
