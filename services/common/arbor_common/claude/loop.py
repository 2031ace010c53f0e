"""The tool loop, with its limits in view."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from arbor_common.claude.client import Answer, Claude, Json, NoAnswer
from arbor_common.claude.prompts import quoted

TURNS = 60
MISTAKES = 4  # turns in a row without a call that could be used
ANSWER_TOKENS = 16_000
WINDOW = 300_000  # characters of conversation, which is about half of the smallest context window
RESULT = 20_000  # and of one tool's result


class ToolError(Exception):
    """Told to the model, which may try again."""


@dataclass(frozen=True)
class Tool:
    """Its name is that of its arguments' class, and its description their docstring."""

    arguments: type[BaseModel]
    run: Callable[[Any], Awaitable[str]]


async def work(claude: Claude, system: str, prompt: str, tools: Sequence[Tool], finish: type[Answer]) -> Answer:
    """Until the model calls `finish`."""
    known = {tool.arguments.__name__.lower(): tool for tool in tools}
    described = [*(_describe(tool.arguments) for tool in tools), _describe(finish)]
    messages: list[Json] = [{"role": "user", "content": prompt}]
    mistakes = 0
    for _ in range(TURNS):
        message = await claude.send(system, messages, ANSWER_TOKENS, tools=described)
        results: list[Json] = []
        for call in (block for block in message.content if block.type == "tool_use"):
            try:
                if call.name == finish.__name__.lower():
                    return finish.model_validate(call.input)
                if call.name not in known:
                    raise ToolError(f"there is no tool called {call.name}")
                said, failed = await known[call.name].run(known[call.name].arguments.model_validate(call.input)), False
            except (ToolError, ValidationError) as error:
                said, failed = str(error), True
            results.append(
                {"type": "tool_result", "tool_use_id": call.id, "content": _bounded(said), "is_error": failed}
            )
        mistakes = 0 if any(not result["is_error"] for result in results) else mistakes + 1
        if mistakes >= MISTAKES:
            raise NoAnswer(f"{MISTAKES} turns in a row made no valid call of a tool")
        spoken = [block.to_dict(mode="json", warnings=False, exclude_none=True) for block in message.content]
        messages += [
            {"role": "assistant", "content": spoken or "(nothing)"},
            {"role": "user", "content": results or f"Go on with a tool, or call {finish.__name__.lower()}."},
        ]
        messages = fit(messages)
    raise NoAnswer(f"it had not finished after {TURNS} turns")


def fit(messages: list[Json]) -> list[Json]:
    """Keep the brief and the latest turns. Much goes at once, so that the cache is not broken on every turn."""
    if len(json.dumps(messages)) <= WINDOW:
        return messages
    brief, *turns = messages
    while len(turns) > 2 and len(json.dumps(turns)) > WINDOW / 2:
        turns = turns[2:]
    notice = "\n\nEarlier turns were dropped to save room. Your edits stand: see them with the diff tool."
    return [{"role": "user", "content": brief["content"].removesuffix(notice) + notice}, *map(_unthought, turns)]


def _unthought(turn: Json) -> Json:
    """The API refuses a thinking block once what came before it has changed."""
    if isinstance(turn["content"], str):
        return turn
    return turn | {"content": [block for block in turn["content"] if "thinking" not in block["type"]] or "(nothing)"}


def _describe(shape: type[BaseModel]) -> Json:
    schema = shape.model_json_schema()
    return {"name": shape.__name__.lower(), "description": schema.pop("description", ""), "input_schema": schema}


def _bounded(text: str) -> str:
    return quoted(text if len(text) <= RESULT else f"{text[: RESULT // 2]}\n[left out]\n{text[-RESULT // 2 :]}")
