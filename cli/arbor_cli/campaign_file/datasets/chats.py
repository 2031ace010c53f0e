"""The part of a recorded chat that a server would be sent."""

from itertools import dropwhile, takewhile
from typing import Any

from arbor_cli.campaign_file.datasets.rows import require_text
from arbor_schemas.datasets import Message

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bard", "bing", "model"), "assistant"),
}


def until_last_request(value: object) -> list[Message]:
    turns = _turns(value)
    while turns and _is_reply(turns[-1]):
        turns.pop()
    messages = [_to_message(turn) for turn in turns]
    if not _has_user_text(messages):
        raise ValueError("has no message from the user; add one, or remove the row")
    return messages


def until_first_reply(value: object) -> list[Message]:
    """Empty where the user says nothing. ShareGPT has such chats, and split ones that open with a reply."""
    turns = dropwhile(_is_reply, _turns(value))
    before_reply = takewhile(lambda turn: not _is_reply(turn), turns)
    messages = [_to_message(turn) for turn in before_reply]
    return messages if _has_user_text(messages) else []


def _has_user_text(messages: list[Message]) -> bool:
    return any(message.role == "user" and message.content.strip() for message in messages)


def _turns(value: object) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(turn, dict) for turn in value):
        raise ValueError('expected text, or a JSON list of messages such as [{"role": "user", "content": "Hello"}]')
    return list(value)


def _is_reply(turn: dict[str, Any]) -> bool:
    return _role(turn) == "assistant"


def _role(turn: dict[str, Any]) -> str | None:
    written = turn.get("role", turn.get("from"))  # OpenAI's key, or ShareGPT's
    return _ROLES.get(str(written).strip().lower())


def _to_message(turn: dict[str, Any]) -> Message:
    role = _role(turn)
    if role is None or turn.get("tool_calls"):
        raise ValueError("has a tool call or a message with an unknown role; use only system, user and assistant text")
    content = turn.get("content", turn.get("value"))
    parts = content if isinstance(content, list) else [content]
    return Message(role=role, content="\n".join(map(_part_text, parts)))


def _part_text(part: object) -> str:
    if not isinstance(part, dict):
        return require_text(part, "a message's content")
    if part.get("type") not in ("text", "input_text", "output_text"):
        raise ValueError("has an image or another part that is not text; only text is sent, so remove it")
    return require_text(part.get("text"), "a message's content")
