"""Rows as prompts, cut to a sample that is quick to send to every host."""

import heapq
import random
from collections.abc import Iterable
from typing import Any

from arbor_cli.campaign_file.datasets import chats
from arbor_cli.campaign_file.datasets.rows import (
    PROMPT_FIELDS,
    SYSTEM_FIELDS,
    BadDataset,
    Row,
    first_present,
    request_text,
    require_text,
)
from arbor_schemas.datasets import Conversation, Message, Prompts

MAX_ROWS = 10_000
MAX_BYTES = 32_000_000


def from_rows(rows: Iterable[Row]) -> Prompts:
    """Every row is checked, sampled or not. The sample keeps the file's order."""
    conversations = filter(None, map(_to_conversation, rows))
    # Reservoir sampling by random keys, seeded so that a file always gives the same sample.
    rng = random.Random(0)
    sample = heapq.nsmallest(MAX_ROWS, enumerate(conversations), key=lambda _: rng.random())
    if not sample:
        raise BadDataset('has no prompts; add some, such as {"prompt": "Hello"} on each line')
    by_position = _within_size_limit(sample)
    if not by_position:
        raise BadDataset(f"every prompt is over {MAX_BYTES // 10**6} MB; shorten them")
    return Prompts(rows=tuple(by_position[position] for position in sorted(by_position)))


def _within_size_limit(sample: list[tuple[int, Conversation]]) -> dict[int, Conversation]:
    by_position = {}
    bytes_left = MAX_BYTES - len(Prompts(rows=()).model_dump_json())
    for position, conversation in sample:
        size = len(conversation.model_dump_json().encode()) + len(",")
        if size <= bytes_left:
            by_position[position] = conversation
            bytes_left -= size
    return by_position


def _to_conversation(row: Row) -> Conversation | None:
    """None for a ShareGPT chat in which the user says nothing."""
    fields = row.value if isinstance(row.value, dict) else {"prompt": row.value}
    if isinstance(fields.get("body"), dict):  # a request in an OpenAI batch
        fields = fields["body"]
    try:
        messages = _messages(fields)
        return Conversation(messages=tuple(_with_system_message(fields, messages))) if messages else None
    except ValueError as error:
        raise BadDataset(str(error), row.location) from None


def _messages(fields: dict[str, Any]) -> list[Message]:
    name = first_present(fields, ("messages", "conversations", *PROMPT_FIELDS))
    if name is None:
        raise ValueError(f"has no prompt; put it under one of {', '.join(PROMPT_FIELDS)}, messages or conversations")
    if name == "conversations":
        return chats.until_first_reply(fields[name])
    if name == "messages" or isinstance(fields[name], list):
        return chats.until_last_request(fields[name])
    return [Message(role="user", content=request_text(fields, PROMPT_FIELDS))]


def _with_system_message(fields: dict[str, Any], messages: list[Message]) -> list[Message]:
    name = first_present(fields, SYSTEM_FIELDS)
    if name is None or not fields[name] or messages[0].role == "system":
        return messages
    return [Message(role="system", content=require_text(fields[name], f"`{name}`")), *messages]
