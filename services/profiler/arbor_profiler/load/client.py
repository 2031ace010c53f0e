"""Requests to a server of ours. No proxy is used and no redirect followed, so they reach nothing else."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import aiohttp

Json = dict[str, Any]
T = TypeVar("T")

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)  # of odd JSON


def encodable(text: str) -> str:
    """JSON can spell half a surrogate pair, which no event or artifact can hold."""
    return text.encode(errors="replace").decode()


class RequestFailed(Exception):
    """The message is `KIND` or `KIND: detail`, and the kind is short."""

    def __init__(self, message: str) -> None:
        super().__init__(encodable(message))


class Refused(RequestFailed):
    """With an HTTP status other than 200."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"HTTP {status}: {detail}")
        self.status = status


class TimedOut(RequestFailed):
    pass


@dataclass
class Client:
    session: aiohttp.ClientSession
    url: str
    timeout: float
    common: Json = field(default_factory=lambda: {"temperature": 0})  # in every request
    heard: float = field(default_factory=time.monotonic)  # when the server last sent part of an answer

    async def get(self, path: str, timeout: float = 10) -> bytes:
        with _failures():
            async with asyncio.timeout(timeout), self.session.get(self.url + path, allow_redirects=False) as response:
                await _accepted(response)
                return await response.read()

    async def post(self, path: str, body: Json, receive: Callable[[Json], None]) -> bool:
        """Pass on each object of the answer, streamed or whole. True if the answer marked its own end."""
        request = self.session.post(self.url + path, json={**self.common, **body}, allow_redirects=False)
        with _failures():
            async with asyncio.timeout(self.timeout), request as response:
                await _accepted(response)
                if not body.get("stream") and response.content_type != "text/event-stream":
                    receive(_object(await response.read()))
                    return True
                return await self._follow(response, receive)

    async def _follow(self, response: aiohttp.ClientResponse, receive: Callable[[Json], None]) -> bool:
        async for line in response.content:
            label, _, data = line.partition(b":")
            if label == b"error":
                raise RequestFailed(f"stream error: {_detail(data)}")
            if label == b"data" and (data := data.strip()):
                self.heard = time.monotonic()
                if data == b"[DONE]":
                    return True
                receive(_object(data))
        return False


@asynccontextmanager
async def connect(url: str, key: str | None, timeout: float) -> AsyncIterator[Client]:
    async with aiohttp.ClientSession(
        # A kept connection that the server has just closed would read as a failed request.
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=1 << 20,  # bounds the length of a line
        trust_env=False,
    ) as session:
        yield Client(session, url, timeout)


async def pooled(work: Callable[[T], Coroutine[Any, Any, None]], items: Iterable[T], concurrency: int) -> None:
    """Start each item as soon as one of `concurrency` places is free."""
    waiting = iter(items)

    async def worker() -> None:
        for item in waiting:
            await work(item)

    await together(worker() for _ in range(concurrency))


async def together(jobs: Iterable[Coroutine[Any, Any, None]]) -> None:
    """The first failure cancels the rest, and is raised."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise TimedOut("timeout") from error
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        raise RequestFailed(f"connection: {error}") from error
    except UNREADABLE as error:  # not JSON, or not OpenAI's
        raise RequestFailed(f"bad answer: {type(error).__name__}: {error}") from error


async def _accepted(response: aiohttp.ClientResponse) -> None:
    if response.status != 200:
        raise Refused(response.status, _detail(await response.read()))


def _object(data: bytes) -> Json:
    body = json.loads(data.decode(errors="replace"))
    if not isinstance(body, dict):
        raise RequestFailed(f"bad answer: {data[:40].decode(errors='replace')} is not a JSON object")
    if body.get("error") or body.get("object") == "error":
        raise RequestFailed(f"stream error: {_detail(data)}")
    return body


def _detail(data: bytes) -> str:
    try:
        body = json.loads(data)
        return str(body.get("error", body)["message"])
    except UNREADABLE:
        return data.decode(errors="replace").strip()
