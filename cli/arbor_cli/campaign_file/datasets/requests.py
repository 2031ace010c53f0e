"""One row as what is sent: its prompt or turns, its output length, and its other fields."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from arbor_cli.campaign_file.datasets import chats, options, traces
from arbor_cli.campaign_file.datasets.fields import Fields
from arbor_cli.campaign_file.datasets.images import image_part
from arbor_cli.campaign_file.datasets.rows import (
    CHAT_FIELDS,
    CONTEXT_FIELDS,
    INPUT_LENGTH_FIELDS,
    OUTPUT_LENGTH_FIELDS,
    OUTPUT_LIMIT_FIELDS,
    PROMPT_FIELDS,
    SYSTEM_FIELDS,
    TIME_FIELDS,
    BadDataset,
    Row,
    first_present,
    request_text,
    require_text,
)
from arbor_schemas.datasets import Conversation, Message

Api = Literal["chat", "completions"]

_IMAGE_FIELDS = ("image", "images", "image_url", "image_urls", "image_path", "image_files")
_APIS: dict[str, Api] = {"/v1/chat/completions": "chat", "/v1/completions": "completions"}


@dataclass
class RowReader:
    """Remembers what it did not send, so that the user can be told."""

    folder: Path  # where the paths of images start
    unsent_fields: dict[str, None] = field(default_factory=dict)  # in order
    sent_fields: dict[str, None] = field(default_factory=dict)  # of flat rows, where they may have been metadata
    withheld_fields: dict[str, None] = field(default_factory=dict)  # they may hold credentials
    time_notes: dict[str, None] = field(default_factory=dict)
    models: set[str] = field(default_factory=set)  # that any row names
    skipped: Counter[str] = field(default_factory=Counter)  # rows, by what they are
    has_chats: bool = False
    _requested_models: set[str] = field(default_factory=set)
    _sessions: set[str] = field(default_factory=set)

    def read(self, row: Row) -> Conversation | None:
        """None for a row that holds no request."""
        try:
            return self._read(row)
        except ValueError as error:
            raise BadDataset(str(error), row.location) from None
        except RecursionError:
            raise BadDataset("is nested too deeply; give flat rows", row.location) from None

    def _read(self, row: Row) -> Conversation | None:
        values = row.value if isinstance(row.value, dict) else {"prompt": row.value}
        outer = fields = options.to_fields(values, row.decimal_comma)
        api = None
        if body := next((name for name in ("body", "payload") if isinstance(values.get(name), dict)), None):
            outer.read.update((body, "method"))
            options.refuse_unsendable(outer)
            fields = options.to_fields(values[body], is_request=True)
            api = _batch_api(outer) or ("chat" if fields.has("messages") else None)
        self._check_model(fields)
        conversation = self._conversation(fields)
        if conversation is None:
            return None
        if conversation.lengths and not conversation.output_tokens and fields.values.keys() & set(OUTPUT_LENGTH_FIELDS):
            raise ValueError("has no output length; fill it in, or remove the row")
        api = "chat" if _needs_chat(conversation) else api
        self.has_chats |= api == "chat"
        time = self._time(outer, conversation)
        self._check_session(outer, time)
        self.unsent_fields |= dict.fromkeys([*outer.unread, *fields.unread])
        return conversation.model_copy(update={"api": api, "time": time})

    def _conversation(self, fields: Fields) -> Conversation | None:
        turns = self._turns(fields)
        if not turns:
            self.skipped["chat(s) in which the user says nothing"] += 1
            return None
        first, *follow_ups = turns
        changes = _output_length(fields, first)
        if changes.get("output_tokens") == 0 or (first.lengths and not first.lengths.tokens):
            self.skipped["request(s) of 0 tokens, which had failed"] += 1
            return None
        # A turn's own length comes before the row's.
        follow_ups = [turn if turn.output_tokens else turn.model_copy(update=changes) for turn in follow_ups]
        if first.output_tokens:
            changes = {}
        if not first.lengths:
            changes["messages"] = tuple(_with_system_message(fields, self._with_images(fields, list(first.messages))))
        sent, withheld = options.read(fields)
        self.sent_fields |= dict.fromkeys(name for name in sent if name not in fields.for_server.values())
        self.withheld_fields |= dict.fromkeys(withheld)
        changes["options"] = sent | (first.options or {}) or None
        return first.model_copy(update={**changes, "follow_ups": tuple(follow_ups)})

    def _turns(self, fields: Fields) -> list[Conversation]:
        name = next((name for name in CHAT_FIELDS if _holds_chat(fields, name)), None)
        name = name or first_present(fields.values, PROMPT_FIELDS)
        if name is None or (not fields.has(name) and fields.values.keys() & set(INPUT_LENGTH_FIELDS)):
            return [_traced_prompt(fields)]
        fields.read.add(name)
        if name not in CHAT_FIELDS and not isinstance(fields.values[name], list):
            return [Conversation(messages=(*self._history(fields), Message(role="user", content=_text(fields, name))))]
        value = fields.structure(name)
        if name == "texts":
            return [Conversation.from_prompt(" ".join(require_text(text, "`texts`") for text in value))]
        self.has_chats = True
        if name == "turns" and not _are_messages(value):
            return self._listed_turns(value)
        if name in ("conversations", "conversation", "turns"):
            return [Conversation(messages=tuple(messages)) for messages in chats.between_replies(value, self.folder)]
        return [Conversation(messages=tuple(chats.until_last_request(value, self.folder)))]

    def _listed_turns(self, value: object) -> list[Conversation]:
        """Texts, as in MT-Bench, or rows of their own, as in AIPerf."""
        if not isinstance(value, list) or not value:
            raise ValueError('`turns` is not a list of what the user says; write it as ["Hello", "Go on"]')
        turns = []
        for item in value:
            fields = options.to_fields(item if isinstance(item, dict) else {"prompt": item})
            turn = self._conversation(fields)
            if turn is None or turn.lengths or turn.follow_ups:
                raise ValueError("has an item of `turns` that is not one request with text; give each its `text`")
            self.unsent_fields |= dict.fromkeys(fields.unread)
            turns.append(turn)
        return turns

    def _history(self, fields: Fields) -> list[Message]:
        """Alpaca's pairs of an earlier request and its answer."""
        pairs = fields.values.get("history")
        are_pairs = isinstance(pairs, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in pairs)
        if not pairs or not are_pairs:
            return []
        fields.read.add("history")
        self.has_chats = True
        return [
            Message(role=role, content=require_text(text, "`history`"))
            for pair in pairs
            for role, text in zip(("user", "assistant"), pair, strict=True)
        ]

    def _with_images(self, fields: Fields, messages: list[Message]) -> list[Message]:
        name = fields.find(_IMAGE_FIELDS)
        if name is None:
            return messages
        value = fields.values[name]
        images = value if isinstance(value, list) else [value]
        return chats.with_images(messages, [image_part(image, name, self.folder) for image in images])

    def _time(self, fields: Fields, conversation: Conversation) -> float | None:
        """Beside real prompts, a `timestamp` that is no time of ours is the data set's own note."""
        try:
            time = traces.read_time(fields)
        except ValueError:
            if conversation.lengths:
                raise
            fields.read.difference_update(TIME_FIELDS)
            return None
        if time and time.note:
            self.time_notes[time.note] = None
        return time.seconds if time else None

    def _check_model(self, fields: Fields) -> None:
        """In a request, `model` chooses the work. In a data set, it only tells which one once answered."""
        if not fields.has("model"):
            return
        model = str(fields.values["model"])
        self.models.add(model)
        if fields.for_server or any(map(fields.has, ("stream", *OUTPUT_LIMIT_FIELDS))):
            self._requested_models.add(model)
        if len(self._requested_models) > 1:
            raise ValueError("names a second `model`, but all requests go to the server's first; keep one model's rows")

    def _check_session(self, fields: Fields, time: float | None) -> None:
        """Rows of one session build on each other, unless each has its whole chat, or its time in a trace."""
        is_traced = time is not None and fields.values.keys() & set(INPUT_LENGTH_FIELDS)
        if is_traced or not fields.has("session_id") or any(map(fields.has, ("messages", "body", "payload"))):
            return
        session = str(fields.values["session_id"])
        if session in self._sessions:
            raise ValueError("repeats a `session_id`; put a session's rows in one, under `turns`, or remove the field")
        self._sessions.add(session)


def _holds_chat(fields: Fields, name: str) -> bool:
    """Beside a prompt, `conversation` or `turns` may be only a name or a count."""
    value = fields.values.get(name)
    if isinstance(value, list) or str(value).lstrip().startswith("["):
        return True
    return value is not None and first_present(fields.values, PROMPT_FIELDS) is None


def _are_messages(value: object) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, dict) and {"content", "value"} & set(item) for item in value
    )


def _traced_prompt(fields: Fields) -> Conversation:
    if lengths := traces.read_lengths(fields):
        return Conversation(lengths=lengths)
    if fields.values.keys() & set(INPUT_LENGTH_FIELDS):
        empty = [f"`{name}`" for name in (*PROMPT_FIELDS, *INPUT_LENGTH_FIELDS) if name in fields.values]
        remedy = "is empty; fill it in" if len(empty) == 1 else "are empty; fill one in"
        raise ValueError(f"{' and '.join(empty)} {remedy}, or remove the row")
    raise ValueError(
        f"has no prompt; put it under one of {', '.join(PROMPT_FIELDS)}, messages, conversations or turns, "
        "or its length under input_length"
    )


def _text(fields: Fields, name: str) -> str:
    if name != "prompt":
        fields.read.update(CONTEXT_FIELDS)
    return request_text(fields.values, (name,))


def _output_length(fields: Fields, first: Conversation) -> dict[str, Any]:
    """Beside a real prompt in a flat row, a value that is no count is the data set's own note."""
    name = fields.find(OUTPUT_LENGTH_FIELDS) or fields.find(OUTPUT_LIMIT_FIELDS)
    if name is None:
        return {}
    try:
        tokens = fields.count(name)
    except ValueError:
        if first.lengths or name in fields.for_server:
            raise
        fields.read.discard(name)
        return {}
    if name in OUTPUT_LENGTH_FIELDS:
        return {"output_tokens": tokens, "is_exact": True}
    fields.read.update(OUTPUT_LIMIT_FIELDS)
    return {"output_tokens": tokens}


def _with_system_message(fields: Fields, messages: list[Message]) -> list[Message]:
    name = None if messages[0].role == "system" else fields.find(SYSTEM_FIELDS)
    if name is None:
        return messages
    return [Message(role="system", content=require_text(fields.values[name], f"`{name}`")), *messages]


def _batch_api(fields: Fields) -> Api | None:
    if not fields.find(["url"]):
        return None
    url = str(fields.values["url"]).strip()
    if url not in _APIS:
        raise ValueError(f"`url` is {url[:80]}; only requests to {' and '.join(_APIS)} can be timed")
    return _APIS[url]


def _needs_chat(conversation: Conversation) -> bool:
    """Whether it holds what the completions API has no place for."""
    turns = conversation.turns
    messages = [message for turn in turns for message in turn.messages]
    has_tools = any("tools" in (turn.options or {}) for turn in turns)
    return has_tools or any(message.parts or message.extras or message.role == "tool" for message in messages)
