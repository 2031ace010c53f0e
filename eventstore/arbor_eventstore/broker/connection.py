"""Calls to JetStream that outlast a broker's troubles."""

import asyncio
import base64
import json
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Self, TypeVar

from nats.errors import Error as NatsError

from arbor_eventstore.broker.credentials import Access
from arbor_eventstore.broker.streams import IMPORTED_API, OWN_API, declare
from arbor_eventstore.broker.wire import OldServer, Wire

PATIENCE = 60.0  # seconds for which a command repeats a call
_DIALLING = 10.0  # and for which it tries to connect
_QUIET = 30  # seconds before a service logs the same trouble again
_NO_MESSAGE = 10037

T = TypeVar("T")
Json = dict[str, Any]


class LogUnavailable(Exception):
    pass


class Connection:
    """A patient link, a service's, tries for ever and logs why. Any other is silent, and gives up."""

    def __init__(self, access: Access, patient: bool = False, dialling: float = _DIALLING) -> None:
        self.client = Wire(access)
        self.api = IMPORTED_API if access.jwt else OWN_API
        self.refusal = ""  # why no retry can help
        self.on_reconnect: Callable[[], None] = lambda: None
        self._patient, self._dialling = patient, math.inf if patient else dialling
        self._trouble = "no answer"
        self._logged: dict[str, float] = {}

    async def __aenter__(self) -> Self:
        dialling = asyncio.create_task(self.client.dial(error_cb=self._failed, reconnected_cb=self._reconnected))
        deadline = time.monotonic() + self._dialling
        try:
            while not (await asyncio.wait([dialling], timeout=0.2))[0]:
                if self.refusal or time.monotonic() > deadline:
                    raise LogUnavailable(self.refusal or f"the broker does not answer ({self._trouble})")
            dialling.result()
        except BaseException:
            await end(dialling)
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(TimeoutError, NatsError, OSError, AttributeError):  # it flushes even a closed TLS transport
            await asyncio.wait_for(self.client.close(), 2)

    async def ask(self, subject: str, data: bytes, timeout: float, headers: dict[str, str] | None = None) -> Json:
        """One attempt. Empty if the message that was asked for does not exist."""
        if not self.client.is_connected:  # or the attempts would pile up, and all be sent later
            raise NatsError("not connected")
        answer: Json = json.loads((await self.client.request(subject, data, timeout, headers=headers)).data)
        if (error := answer.get("error")) and error.get("err_code") != _NO_MESSAGE:
            raise NatsError(error.get("description"))
        return {} if error else answer

    async def message(self, stream: str, **query: object) -> Json | None:
        subject, request = f"{self.api}.STREAM.MSG.GET.{stream}", json.dumps(query).encode()
        return (await self.persist("read", lambda wait: self.ask(subject, request, wait))).get("message")

    async def store(self, subject: str, data: bytes, headers: dict[str, str] | None = None) -> int:
        """Returns the message's sequence in its stream."""
        return int((await self.persist("store", lambda wait: self.ask(subject, data, wait, headers)))["seq"])

    async def create_streams(self) -> None:
        if not self.client.access.jwt:  # a deployment's brokers do it themselves
            await self.persist("create the log", lambda _: declare(self.client))

    async def persist(self, verb: str, attempt: Callable[[float], Awaitable[T]]) -> T:
        """Each attempt is told how long it may wait: briefly for a new leader, then longer for a slow line."""
        start, task = time.monotonic(), asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        while not self.refusal:
            try:
                return await attempt(min(2 + (time.monotonic() - start) / 5, 15))
            except (NatsError, TimeoutError) as error:
                self.note(error)
                if not self._patient and time.monotonic() - start > PATIENCE:
                    raise LogUnavailable(f"the broker did not {verb} for {PATIENCE:.0f} s ({self._trouble})") from error
            finally:
                if task.cancelling() > cancellations:  # Python 3.11's wait_for can swallow one
                    raise asyncio.CancelledError
            await asyncio.sleep(0.2)
        raise LogUnavailable(self.refusal)

    def note(self, error: Exception) -> None:
        self._trouble, now = str(error) or type(error).__name__, time.monotonic()
        self._logged = {trouble: when for trouble, when in self._logged.items() if now - when < _QUIET}
        if self._patient and self._trouble not in self._logged:
            import structlog  # late: commands log nothing

            self._logged[self._trouble] = now
            structlog.get_logger().warning("waiting for the broker", reason=self._trouble)

    async def _failed(self, error: Exception) -> None:
        if isinstance(error, OldServer) and not self.client.stats["out_msgs"]:  # later on, other servers may do
            self.refusal = str(error)
        elif any(words in str(error).lower() for words in ("authorization violation", "authentication revoked")):
            self.refusal = "the broker refuses these credentials; if they were revoked, get new ones with arbor enroll"
            self.on_reconnect()
        else:
            self.note(error)

    async def _reconnected(self) -> None:
        self.on_reconnect()


def payload(message: Json) -> bytes:
    return base64.b64decode(message.get("data") or "")


async def end(task: asyncio.Task[Any]) -> None:
    """Cancel it as often as it takes: nats-py swallows some cancellations."""
    while task.cancel():
        await asyncio.wait([task], timeout=0.1)
