"""The workbench's protocol, and a task holder's connection to it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import grpc
from nats.errors import Error as NatsError

from arbor_eventstore.log import Log
from arbor_schemas.members import sign

SUBJECT = "arbor.workbench"


class WorkbenchError(Exception):
    pass


@cache
def protocol() -> tuple[Any, Any]:
    """Its messages and its services, compiled from the .proto."""
    messages, services = grpc.protos_and_services("arbor_schemas/workbench.proto")
    return messages, services


def statement(campaign: str, task: int, claim: int) -> bytes:
    return f"arbor workbench\n{campaign}\n{task}\n{claim}".encode()


class Workbench:
    def __init__(self, channel: grpc.aio.Channel, metadata: tuple[tuple[str, str], ...]) -> None:
        self._stub, self._metadata = protocol()[1].WorkbenchStub(channel), metadata

    async def call(self, method: str, **fields: Any) -> Any:
        messages = protocol()[0]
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
    async with grpc.aio.insecure_channel(await _address(log, campaign), [("grpc.enable_http_proxy", 0)]) as channel:
        yield Workbench(channel, metadata)


async def _address(log: Log, campaign: str) -> str:
    for _ in range(5):  # the profiler may be restarting
        try:
            return (await log.client.request(f"{SUBJECT}.{campaign}", timeout=5)).data.decode()
        except (NatsError, TimeoutError):
            await asyncio.sleep(2)
    raise WorkbenchError("no profiler offers a workbench")
