"""The HTTP client for a trial's server. It uses no proxy and follows no redirect, so it reaches nothing else."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import pydantic_core

Json = dict[str, Any]

# What reading JSON of an unexpected shape can raise.
BAD_JSON_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_MAX_LINE_BYTES = 2 << 20


def without_surrogates(text: str) -> str:
    """Replaces lone surrogates, which JSON can express but no event or artifact can hold."""
    return text.encode(errors="replace").decode()


class RequestFailed(Exception):
    """The message is `KIND` or `KIND: detail`, and the kind is short."""

    def __init__(self, message: str) -> None:
        super().__init__(without_surrogates(message))


class Refused(RequestFailed):
    """The server answered with an HTTP status other than 200."""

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
    common_fields: Json = field(default_factory=lambda: {"temperature": 0})  # sent in every request
    last_chunk_at: float = field(default_factory=time.monotonic)  # of any answer

    async def get(self, path: str, timeout: float = 10) -> bytes:
        with _as_request_failed():
            async with asyncio.timeout(timeout), self.session.get(self.url + path, allow_redirects=False) as response:
                await _raise_for_status(response)
                return await response.read()

    async def post(self, path: str, body: Json, receive: Callable[[Json], None]) -> bool:
        """Calls `receive` with each JSON object of the answer, streamed or not. False if a stream had no `[DONE]`."""
        request = self.session.post(self.url + path, json={**self.common_fields, **body}, allow_redirects=False)
        with _as_request_failed():
            async with asyncio.timeout(self.timeout), request as response:
                await _raise_for_status(response)
                if not body.get("stream") and response.content_type != "text/event-stream":
                    receive(_parse_object(await response.read()))
                    return True
                return await self._read_stream(response, receive)

    async def _read_stream(self, response: aiohttp.ClientResponse, receive: Callable[[Json], None]) -> bool:
        """Splits the lines itself, since aiohttp takes several coroutines to read each one."""
        rest = b""
        while True:
            received = await response.content.readany()
            *lines, rest = (rest + (received or b"\n")).split(b"\n")
            for line in lines:
                if line.startswith(b"data:") and (data := line[5:].strip()):
                    self.last_chunk_at = time.monotonic()
                    if data == b"[DONE]":
                        return True
                    receive(_parse_object(data))
                elif line.startswith(b"error:"):
                    raise RequestFailed(f"stream error: {_error_message(line[6:])}")
            if not received:
                return False
            if len(rest) > _MAX_LINE_BYTES:
                raise RequestFailed(f"bad answer: a line of the stream is longer than {_MAX_LINE_BYTES} bytes")


@asynccontextmanager
async def connect(url: str, key: str | None, timeout: float) -> AsyncIterator[Client]:
    async with aiohttp.ClientSession(
        # A keep-alive connection that the server has just closed would read as a failed request.
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=aiohttp.ClientTimeout(),
        trust_env=False,
    ) as session:
        yield Client(session, url, timeout)


@contextmanager
def _as_request_failed() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise TimedOut("timeout") from error
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        raise RequestFailed(f"connection: {error}") from error
    except BAD_JSON_ERRORS as error:  # not JSON, or not in OpenAI's format
        raise RequestFailed(f"bad answer: {type(error).__name__}: {error}") from error


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    if response.status != 200:
        raise Refused(response.status, _error_message(await response.read()))


def _parse_object(data: bytes) -> Json:
    try:
        body = pydantic_core.from_json(data)
    except ValueError:  # the slower parser also reads half a character, which a token may be
        body = json.loads(data.decode(errors="replace"))
    if not isinstance(body, dict):
        raise RequestFailed(f"bad answer: {data[:40].decode(errors='replace')} is not a JSON object")
    if body.get("error") or body.get("object") == "error":
        raise RequestFailed(f"stream error: {_error_message(data)}")
    return body


def _error_message(data: bytes) -> str:
    try:
        body = json.loads(data)
        return str(body.get("error", body)["message"])
    except BAD_JSON_ERRORS:
        return data.decode(errors="replace").strip()
