"""The workbench's protocol, and a task holder's connection to it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, NamedTuple

import grpc
from nats.errors import Error as NatsError

from arbor_eventstore.broker.credentials import PROFILER_NAME, Tls
from arbor_eventstore.broker.streams import WORKBENCH_SUBJECT
from arbor_eventstore.log import Log
from arbor_schemas.members import sign

_ATTEMPTS = 5  # to find a workbench; the profiler may be restarting


class WorkbenchError(Exception):
    pass


class Protocol(NamedTuple):
    messages: Any
    services: Any


@cache
def protocol() -> Protocol:
    return Protocol(*grpc.protos_and_services("arbor_schemas/workbench.proto"))


def statement(campaign: str, task: int, claim: int) -> bytes:
    return f"arbor workbench\n{campaign}\n{task}\n{claim}".encode()


class Workbench:
    def __init__(self, channel: grpc.aio.Channel, metadata: tuple[tuple[str, str], ...]) -> None:
        self._stub = protocol().services.WorkbenchStub(channel)
        self._metadata = metadata

    async def call(self, method: str, **fields: Any) -> Any:
        messages = protocol().messages
        try:
            request = getattr(messages, f"{method}Request", messages.Nothing)(**fields)
            return await getattr(self._stub, method)(request, metadata=self._metadata)
        except grpc.aio.AioRpcError as error:
            raise WorkbenchError(error.details()) from None
        except (TypeError, ValueError) as error:
            raise WorkbenchError(f"bad request: {error}") from None


@asynccontextmanager
async def connect(log: Log, campaign: str, task: int) -> AsyncIterator[Workbench]:
    claim = log.states[campaign].claims[f"task/{task}"].position
    signature = sign(log.author.identity.secret, statement(campaign, task, claim))
    metadata = (("arbor-campaign", campaign), ("arbor-task", str(task)), ("arbor-signature", signature))
    async with dial(await _address(log, campaign), log.credentials.tls) as channel:
        yield Workbench(channel, metadata)


def dial(address: str, tls: Tls | None) -> grpc.aio.Channel:
    """A member has one certificate, for the broker and the workbench alike. In an embedded home it has none."""
    direct = ("grpc.enable_http_proxy", 0)
    if tls is None:
        return grpc.aio.insecure_channel(address, [direct])
    mutual = grpc.ssl_channel_credentials(tls.ca.encode(), tls.key.encode(), tls.certificate.encode())
    return grpc.aio.secure_channel(address, mutual, [direct, ("grpc.ssl_target_name_override", PROFILER_NAME)])


async def _address(log: Log, campaign: str) -> str:
    for _ in range(_ATTEMPTS):
        try:
            reply = await log.client.request(f"{WORKBENCH_SUBJECT}.{campaign}", timeout=5)
            return reply.data.decode()
        except (NatsError, TimeoutError):
            await asyncio.sleep(2)
    raise WorkbenchError("no profiler offers a workbench")
