"""A connection to the broker, and calls to JetStream that are retried while the broker is away."""

import asyncio
import base64
import json
import logging
import math
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any, Self, TypeVar

import nats
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.errors import NoRespondersError
from pydantic_core import from_json

from arbor_eventstore.broker import restored, streams
from arbor_eventstore.broker.credentials import Access, TlsAborted, client_options
from arbor_eventstore.broker.outage import Outage

RETRY_TIMEOUT = 60.0  # seconds for which a command repeats a call
_CONNECT_TIMEOUT = 10.0  # and for which it tries to connect
_OVERDUE = 3.0  # and after which it says that it waits
PING_INTERVAL = 4  # seconds; a partition shows after three of these
_RETRY_DELAY = 0.2
_CLOSE_TIMEOUT = 2
_WARNING_INTERVAL = 30  # seconds before a service logs the same error again
_NO_MESSAGE = 10037  # JetStream's error code
_REJECTIONS = ("authorization violation", "authentication revoked")  # as nats-server words them

T = TypeVar("T")
Json = dict[str, Any]
BeforeSearch = Callable[[str, float], None]  # gets the subjects, and the first sequence: infinite for only the last

# nats-py starts TLS behind asyncio's back, which then prints this at every close.
logging.getLogger("asyncio").addFilter(lambda record: "from eof_received()" not in str(record.msg))


class LogUnavailable(Exception):
    pass


class Connection:
    """A patient connection, as a service has, retries for ever and logs why. Any other warns, and times out."""

    def __init__(
        self,
        access: Access,
        patient: bool = False,
        connect_timeout: float = _CONNECT_TIMEOUT,
        before_search: BeforeSearch | None = None,
    ) -> None:
        """`before_search` lets a home check the files in which the broker is about to search the log."""
        self.access = access
        self.api = streams.IMPORTED_API if access.jwt else streams.OWN_API
        self.client = Client()  # replaced on connecting
        self._patient = patient
        self._before_search = before_search
        self._connect_timeout = math.inf if patient else connect_timeout
        self._fatal_error = ""  # one that no retry can mend
        self._last_error = "no answer"
        self._warned_at: dict[str, float] = {}  # by error
        self._outage = Outage()
        self._leaving: asyncio.Task[None] | None = None  # a server that must not be used

    @property
    def retry_options(self) -> dict[str, Any]:
        """How the client notices a lost broker and reconnects. nats-py and FastStream name these alike."""
        return {
            "max_reconnect_attempts": -1,
            "reconnect_time_wait": 0.5 if self.access.tls else 0.25,
            "connect_timeout": 5,
            "ping_interval": PING_INTERVAL,
            "error_cb": self._on_error,
            "closed_cb": self._on_close,
            "reconnected_cb": self._on_reconnect,
        }

    async def open_client(self) -> Client:
        return await nats.connect(list(self.access.servers), **client_options(self.access), **self.retry_options)

    async def __aenter__(self) -> Self:
        opening = asyncio.create_task(self.open_client())
        start = time.monotonic()
        try:
            while not opening.done():
                if time.monotonic() - start > self._connect_timeout:
                    raise LogUnavailable(f"the broker does not answer ({self._last_error})")
                self._warn_if_overdue("answer", start)
                await asyncio.wait([opening], timeout=_RETRY_DELAY)
                self.raise_if_failed()
            self.client = opening.result()
            self._outage.end("answer")
            if objection := self._objection_to_server():
                raise LogUnavailable(objection)
        except BaseException:
            await cancel(opening)
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(TimeoutError, NatsError, OSError, AttributeError):  # nats-py flushes even a closed TLS transport
            await asyncio.wait_for(self.client.close(), _CLOSE_TIMEOUT)

    def raise_if_failed(self) -> None:
        if self._fatal_error:
            raise LogUnavailable(self._fatal_error)

    async def ask(self, subject: str, data: bytes, timeout: float, headers: dict[str, str] | None = None) -> Json:
        """One attempt. Empty if the message that was asked for does not exist."""
        self._require_connected()
        reply = await self.client.request(subject, data, timeout, headers=headers)
        return _parse(reply)

    async def message(self, stream: str, **query: Any) -> Json | None:
        """A stored message, inside a JSON reply: no junk in its subject or headers reaches the client's parser."""
        if subjects := query.get("next_by_subj") or query.get("last_by_subj"):
            self._announce_search(stream, subjects, query.get("seq", math.inf))
        subject = f"{self.api}.STREAM.MSG.GET.{stream}"
        request = json.dumps(query).encode()
        answer = await self.persist("read", lambda timeout: self.ask(subject, request, timeout))
        return self._as_first_stored(answer["message"]) if answer else None

    async def messages(self, stream: str, sequences: range, subjects: str) -> list[Json]:
        """Pipelined `message` calls: the first message on `subjects` from each of `sequences`, while there is one."""
        self._announce_search(stream, subjects, sequences.start)
        subject = f"{self.api}.STREAM.MSG.GET.{stream}"
        quoted = json.dumps(subjects).encode()
        requests = [b'{"seq":%d,"next_by_subj":%b}' % (sequence, quoted) for sequence in sequences]

        async def attempt(timeout: float) -> list[Json]:
            try:
                return await self._ask_all(subject, requests, timeout)
            except (NatsError, TimeoutError):
                del requests[1:]  # so many answers may be too much for the network, or for the broker's buffer
                raise

        answers = await self.persist("read", attempt) if requests else []
        return [self._as_first_stored(answer["message"]) for answer in takewhile(bool, answers)]

    def _announce_search(self, stream: str, subjects: str, start: float) -> None:
        if self._before_search and stream == streams.LOG:
            self._before_search(subjects, start)

    def _as_first_stored(self, message: Json) -> Json:
        """Only a home is imported into: no member of a deployment may choose an entry's time."""
        return message if self.access.jwt else restored.with_first_time(message)

    async def _ask_all(self, subject: str, requests: list[bytes], timeout: float) -> list[Json]:
        """As `ask` for each request, at a third of the cost. The answers are in the order of the requests."""
        self._require_connected()
        inbox = self.client.new_inbox()
        reply_subjects = [f"{inbox}.{number}" for number in range(len(requests))]
        replies: dict[str, Msg] = {}
        complete = asyncio.Event()

        async def collect(reply: Msg) -> None:
            replies[reply.subject] = reply
            if len(replies) == len(requests):
                complete.set()

        subscription = await self.client.subscribe(f"{inbox}.*", cb=collect)
        try:
            for request, reply_subject in zip(requests, reply_subjects, strict=True):
                await self.client.publish(subject, request, reply=reply_subject)
            await asyncio.wait_for(complete.wait(), timeout)
        finally:
            with suppress(NatsError):
                await subscription.unsubscribe()
        return [_parse(replies[reply_subject]) for reply_subject in reply_subjects]

    def _require_connected(self) -> None:
        if not self.client.is_connected:  # or the attempts would pile up, and all be sent later
            raise NatsError("not connected")
        if objection := self._objection_to_server():
            raise NatsError(objection)

    async def store(self, subject: str, data: bytes, headers: dict[str, str] | None = None) -> int:
        """Returns the message's sequence in its stream. It is stored once, even if a slow disk has it sent again."""
        headers = {"Nats-Msg-Id": secrets.token_hex(16)} | (headers or {})
        acknowledgement = await self.persist("store", lambda timeout: self.ask(subject, data, timeout, headers))
        return int(acknowledgement["seq"])

    async def create_streams(self) -> None:
        if not self.access.jwt:  # a deployment's brokers do it themselves
            await self.persist("create the log", lambda _: streams.declare(self.client))

    async def persist(self, verb: str, attempt: Callable[[float], Awaitable[T]]) -> T:
        """Retries `attempt(timeout)`. The timeout starts short, to find a new leader, and grows for a slow network."""
        task = asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        start = time.monotonic()
        retrying = False  # one failure proves nothing: this process itself may have been suspended
        while True:
            self.raise_if_failed()
            timeout = min(2 + (time.monotonic() - start) / 5, 15)
            try:
                result = await attempt(timeout)
            except (NatsError, TimeoutError) as error:
                self._record(error)
                if not self._patient and time.monotonic() - start > RETRY_TIMEOUT:
                    message = f"the broker did not {verb} for {RETRY_TIMEOUT:.0f} s ({self._last_error})"
                    raise LogUnavailable(message) from error
                if retrying:
                    self._warn_if_overdue(verb, start)
                retrying = True
            else:
                self._outage.end(verb)
                return result
            finally:
                if task.cancelling() > cancellations:  # Python 3.11's wait_for can swallow one
                    raise asyncio.CancelledError
            await asyncio.sleep(_RETRY_DELAY)

    def _warn_if_overdue(self, verb: str, start: float) -> None:
        if not self._patient and time.monotonic() - start > _OVERDUE:
            self._outage.begin(verb, self._last_error)

    def _record(self, error: Exception) -> None:
        self._last_error = str(error) or type(error).__name__
        now = time.monotonic()
        self._warned_at = {text: when for text, when in self._warned_at.items() if now - when < _WARNING_INTERVAL}
        if self._patient and self._last_error not in self._warned_at:
            import structlog  # late: commands log nothing

            self._warned_at[self._last_error] = now
            structlog.get_logger().warning("waiting for the broker", reason=self._last_error)

    async def _on_error(self, error: Exception) -> None:
        if any(words in str(error).lower() for words in _REJECTIONS):
            self._fatal_error = (
                "the broker refuses these credentials; if they were revoked, get new ones with arbor enroll"
            )
        elif not isinstance(error, TlsAborted):
            self._record(error)

    async def _on_close(self) -> None:
        """nats-py does not reconnect once the broker has ended the connection with an error."""
        if self.client.last_error:
            await self._on_error(self.client.last_error)
        self._fatal_error = self._fatal_error or f"the broker closed the connection ({self._last_error})"

    async def _on_reconnect(self) -> None:
        if self._objection_to_server():  # another server of the cluster may do
            self._leaving = asyncio.create_task(self.client.force_reconnect())

    def _objection_to_server(self) -> str | None:
        if not self.access.tls or self.access.allow_old_server:
            return None
        server = self.client.connected_server_version
        version = (server.major, server.minor, server.patch)
        if not streams.is_vulnerable(version):
            return None
        return (
            f"the broker runs nats-server {'.'.join(map(str, version))}, which has known security holes; upgrade it "
            "to 2.10.27, 2.11.1 or later, or create the deployment with arbor init --allow-old-server"
        )


def _parse(reply: Msg) -> Json:
    if not reply.data:  # a bare status
        raise NoRespondersError
    answer: Json = from_json(reply.data)
    if "error" not in answer:
        return answer
    if answer["error"].get("err_code") == _NO_MESSAGE:
        return {}
    raise NatsError(answer["error"].get("description"))


def payload(message: Json) -> bytes:
    return base64.b64decode(message.get("data") or "")


async def cancel(task: asyncio.Task[Any]) -> None:
    """Cancels as often as it takes, since nats-py swallows some cancellations, and discards the task's outcome."""
    while task.cancel():
        await asyncio.wait([task], timeout=0.1)
    if not task.cancelled():
        task.exception()
