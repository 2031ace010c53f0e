"""What every format is read into, and the names that its fields go by."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

# Where a row has several, the first wins.
PROMPT = ("prompt", "instruction", "question", "query", "problem", "input", "text")
QUESTION = ("question", "problem", "prompt", "instruction", "query", "input", "text")
ANSWER = ("answer", "final_answer", "expected_answer", "target", "expected", "solution", "output")
SYSTEM = ("system", "system_prompt")
CONTEXT = ("input", "context")
KNOWN = {*PROMPT, *ANSWER, *SYSTEM, *CONTEXT, "messages", "conversations", "body"}


class BadFile(Exception):
    def __init__(self, remedy: str, where: str = "") -> None:
        super().__init__(remedy)
        self.where = where


@dataclass(frozen=True)
class Row:
    where: str  # such as `line 3`
    value: Any
    decimal_comma: bool = False  # whether its file may come from a spreadsheet that writes 1.5 as 1,5


def name(key: str) -> str:
    return re.sub(r"[\s-]+", "_", key.strip().lower())


def named(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Fields under their plain names. One that is read may be given only once."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if (key := name(key)) in fields and key in KNOWN:
            raise ValueError(f"has `{key}` twice; keep one")
        fields[key] = value
    return fields


def first(fields: dict[str, Any], names: Iterable[str]) -> str | None:
    """Exports fill the fields that a row lacks with null."""
    return next((key for key in names if fields.get(key) is not None), None)


def text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{what} is not text; give one string, in quotes")
    # Scraped chats hold halves of emoji, which UTF-8 cannot carry.
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def request(fields: dict[str, Any], names: tuple[str, ...]) -> str:
    """The text under the first of `names`, followed by the passage that it is about."""
    if not (key := first(fields, names)):
        raise ValueError(f"has no {names[0]}; put it under one of {', '.join(names)}")
    if not (lead := text(fields[key], f"`{key}`")).strip():
        raise ValueError(f"`{key}` is empty; fill it in, or remove the row")
    passages = [other for other in CONTEXT if key not in (other, "prompt") and fields.get(other)]
    return "\n\n".join([lead, *(text(fields[other], f"`{other}`") for other in passages)])
