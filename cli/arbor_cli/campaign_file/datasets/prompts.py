"""Rows as prompts, cut to a sample that is quick to send to every host."""

import heapq
import random
from collections.abc import Iterable
from typing import Any

from arbor_cli.campaign_file.datasets import chats
from arbor_cli.campaign_file.datasets.rows import PROMPT, SYSTEM, BadFile, Row, first, request, text
from arbor_schemas.datasets import Conversation, Message, Prompts

MAX_ROWS = 10_000
MAX_BYTES = 32_000_000


def collect(rows: Iterable[Row]) -> Prompts:
    """Every row is checked, sampled or not. The sample keeps the file's order."""
    draw = random.Random(0).random
    drawn = heapq.nsmallest(MAX_ROWS, enumerate(filter(None, map(_conversation, rows))), key=lambda _: draw())
    if not drawn:
        raise BadFile('holds no prompts; add some, such as {"prompt": "Hello"} on each line')
    if not (kept := _fitting(drawn)):
        raise BadFile(f"every prompt is over {MAX_BYTES // 10**6} MB; shorten them")
    return Prompts(rows=tuple(kept[position] for position in sorted(kept)))


def _fitting(drawn: list[tuple[int, Conversation]]) -> dict[int, Conversation]:
    kept, room = {}, MAX_BYTES - len(Prompts(rows=()).model_dump_json())
    for position, conversation in drawn:
        if (size := len(conversation.model_dump_json().encode()) + len(",")) <= room:
            kept[position], room = conversation, room - size
    return kept


def _conversation(row: Row) -> Conversation | None:
    try:
        fields = row.value if isinstance(row.value, dict) else {"prompt": row.value}
        fields = fields["body"] if isinstance(fields.get("body"), dict) else fields
        messages = _messages(fields)
        return Conversation(messages=(*_system(fields, messages), *messages)) if messages else None
    except ValueError as error:
        raise BadFile(str(error), row.where) from None


def _messages(fields: dict[str, Any]) -> list[Message]:
    key = first(fields, ("messages", "conversations", *PROMPT))
    if key is None:
        raise ValueError(f"has no prompt; put it under one of {', '.join(PROMPT)}, messages or conversations")
    if key == "conversations":
        return chats.until_first_reply(fields[key])
    if key == "messages" or isinstance(fields[key], list):
        return chats.until_last_request(fields[key])
    return [Message(role="user", content=request(fields, PROMPT))]


def _system(fields: dict[str, Any], messages: list[Message]) -> list[Message]:
    key = first(fields, SYSTEM)
    wanted = key and fields[key] and messages[0].role != "system"
    return [Message(role="system", content=text(fields[key], f"`{key}`"))] if key and wanted else []
