"""One model's calls. Each is reserved in the budget first, and recorded whatever becomes of it."""

import asyncio
import json
import os
import secrets
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from arbor_schemas.events import ModelCalled, TokensReserved
from arbor_schemas.state import State

if TYPE_CHECKING:  # importing the SDK takes over a second, and most campaigns never need it
    from anthropic.types import Message

KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_RETRIES = 3  # by the SDK, with back-off, for overload, rate limits and lost connections
_OVERHEAD = 1000  # tokens that the API adds to a prompt, for tools
_ENDINGS = ("end_turn", "tool_use", "stop_sequence")

Json = dict[str, Any]
Answer = TypeVar("Answer", bound=BaseModel)


class NoAnswer(Exception):
    """It costs the task that asked, and nothing more."""


class Recorder(Protocol):
    async def reserve(self, event: TokensReserved) -> bool: ...
    async def store(self, transcript: bytes) -> str: ...
    async def record(self, event: ModelCalled) -> None: ...


def available(state: State, model: str) -> bool:
    return model != "off" and state.spec.budget.llm_tokens > 0 and any(map(os.environ.get, KEYS))


def drop_keys() -> None:
    """For a process whose environment servers will inherit."""
    for name in KEYS:
        os.environ.pop(name, None)


@dataclass(frozen=True)
class Claude:
    model: str
    recorder: Recorder
    purpose: str
    seconds: float = 300  # for one call, retries included

    async def ask(self, system: str, prompt: str, shape: type[Answer], max_tokens: int = 8000) -> Answer:
        from anthropic import transform_schema

        config = {"format": {"type": "json_schema", "schema": transform_schema(shape)}}
        message = await self.send(system, [{"role": "user", "content": prompt}], max_tokens, output_config=config)
        try:
            return shape.model_validate_json("".join(b.text for b in message.content if b.type == "text"))
        except ValidationError as error:
            raise NoAnswer(f"the answer was malformed: {error.errors()[0]['msg']}") from None

    async def send(self, system: str, messages: list[Json], max_tokens: int, **options: Any) -> "Message":
        cached = {"type": "ephemeral"}  # once after the system prompt, which tasks share, and once at the end
        request = {"model": self.model, "max_tokens": max_tokens, "messages": messages, "cache_control": cached}
        request |= {"system": [{"type": "text", "text": system, "cache_control": cached}], **options}
        # A token is a byte or more.
        most = len(json.dumps(request, ensure_ascii=False).encode()) + _OVERHEAD + max_tokens
        call = secrets.token_hex(8)
        if not await self.recorder.reserve(TokensReserved(call=call, tokens=most)):
            raise NoAnswer("budget.llm_tokens has no room for another call")
        try:
            message, error, spent = await self._stream(request, most)
        except asyncio.CancelledError:
            await self._record(call, request, None, "its task ended first", {"input_tokens": most})
            raise
        await self._record(call, request, message, error, spent)
        if message is None or error:
            raise NoAnswer(error)
        return message

    async def _record(self, call: str, request: Json, message: "Message | None", error: str, spent: Json) -> None:
        answer = message and message.to_dict(mode="json", warnings=False)
        digest = await self.recorder.store(_without_keys(json.dumps({"request": request, "answer": answer})).encode())
        await self.recorder.record(
            ModelCalled(call=call, purpose=self.purpose, model=self.model, transcript=digest, error=error, **spent)
        )

    async def _stream(self, request: Json, most: int) -> tuple["Message | None", str, Json]:
        import anthropic

        begun = False
        try:
            async with (
                asyncio.timeout(self.seconds),
                anthropic.AsyncAnthropic(max_retries=_RETRIES) as client,
                client.messages.stream(**request) as stream,
            ):
                begun = True
                message = await stream.get_final_message()
            usage = message.usage
            cached = usage.cache_read_input_tokens or 0
            read = usage.input_tokens + (usage.cache_creation_input_tokens or 0) + cached
            spent = {"input_tokens": read, "cached_tokens": cached, "output_tokens": usage.output_tokens}
        except Exception as error:  # the SDK's errors, and whatever a malformed stream makes its parser raise
            said = _without_keys(f"{type(error).__name__}: {str(error) or 'no answer'}")[:300]
            return None, said, {"input_tokens": most if begun else 0}  # a broken stream's cost is unknown
        return message, "" if message.stop_reason in _ENDINGS else f"the answer ended with {message.stop_reason}", spent


def _without_keys(text: str) -> str:
    """An endpoint may repeat the key in its complaint."""
    for name in KEYS:
        text = text.replace(key, f"${{{name}}}") if len(key := os.environ.get(name, "")) >= 8 else text
    return text
