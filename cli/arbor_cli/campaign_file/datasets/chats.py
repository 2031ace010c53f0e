"""The part of a recorded chat that a server would be sent."""

from itertools import dropwhile, takewhile
from typing import Any

from arbor_cli.campaign_file.datasets.rows import text
from arbor_schemas.datasets import Message

ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}
ROLES |= dict.fromkeys(("assistant", "gpt", "chatgpt", "bard", "bing", "model"), "assistant")


def until_last_request(value: object) -> list[Message]:
    turns = _turns(value)
    while turns and _role(turns[-1]) == "assistant":
        turns.pop()
    messages = [_message(turn) for turn in turns]
    if not _asks(messages):
        raise ValueError("has no message from the user; add one, or remove the row")
    return messages


def until_first_reply(value: object) -> list[Message]:
    """Empty where the user says nothing. ShareGPT has such chats, and split ones that open with a reply."""
    turns = dropwhile(lambda turn: _role(turn) == "assistant", _turns(value))
    messages = [_message(turn) for turn in takewhile(lambda turn: _role(turn) != "assistant", turns)]
    return messages if _asks(messages) else []


def _asks(messages: list[Message]) -> bool:
    return any(message.role == "user" and message.content.strip() for message in messages)


def _turns(value: object) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(turn, dict) for turn in value):
        raise ValueError('expected text, or a JSON list of messages such as [{"role": "user", "content": "Hello"}]')
    return list(value)


def _role(turn: dict[str, Any]) -> str | None:
    return ROLES.get(str(turn.get("role", turn.get("from"))).strip().lower())


def _message(turn: dict[str, Any]) -> Message:
    if not (role := _role(turn)) or turn.get("tool_calls"):
        raise ValueError("has a tool call or a message with no known role; keep to system, user and assistant text")
    content = turn.get("content", turn.get("value"))
    parts = content if isinstance(content, list) else [content]
    return Message(role=role, content="\n".join(map(_part, parts)))


def _part(part: object) -> str:
    if isinstance(part, dict) and part.get("type") not in ("text", "input_text", "output_text"):
        raise ValueError("has an image or another part that is not text; only text is sent, so remove it")
    return text(part.get("text") if isinstance(part, dict) else part, "a message's content")
