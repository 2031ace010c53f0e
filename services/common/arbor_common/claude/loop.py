"""The agent loop: the model calls tools until it finishes, or reaches one of the limits below."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from arbor_common.claude.client import Answer, Claude, Json, NoAnswer
from arbor_common.claude.prompts import quoted

MAX_TURNS = 60
MAX_FAILED_TURNS = 4  # in a row, without a valid tool call
MAX_ANSWER_TOKENS = 16_000
MAX_CONVERSATION_CHARS = 300_000  # about half of the smallest context window
MAX_RESULT_CHARS = 20_000  # of one tool call

_EMPTY_CONTENT = "(nothing)"  # the API refuses an empty message
_TRUNCATION_NOTICE = "\n\nEarlier turns were dropped to save room. Your edits stand: see them with the diff tool."


class ToolError(Exception):
    """Reported to the model, which may try again."""


@dataclass(frozen=True)
class Tool:
    """The class of its arguments also gives the tool its name, and through its docstring its description."""

    arguments: type[BaseModel]
    run: Callable[[Any], Awaitable[str]]


async def run_tool_loop(
    claude: Claude, system: str, prompt: str, tools: Sequence[Tool], finish: type[Answer]
) -> Answer:
    """Returns the arguments with which the model calls the `finish` tool."""
    tools_by_name = {_tool_name(tool.arguments): tool for tool in tools}
    definitions = [*(_tool_definition(tool.arguments) for tool in tools), _tool_definition(finish)]
    messages: list[Json] = [{"role": "user", "content": prompt}]
    failed_turns = 0
    for _ in range(MAX_TURNS):
        message = await claude.send(system, messages, MAX_ANSWER_TOKENS, tools=definitions)
        calls = [block for block in message.content if block.type == "tool_use"]
        results = []
        for call in calls:
            try:
                if call.name == _tool_name(finish):
                    return finish.model_validate(call.input)
                output = await _call_tool(tools_by_name, call.name, call.input)
                results.append(_tool_result(call.id, output, is_error=False))
            except (ToolError, ValidationError) as error:
                results.append(_tool_result(call.id, str(error), is_error=True))

        made_valid_call = any(not result["is_error"] for result in results)
        failed_turns = 0 if made_valid_call else failed_turns + 1
        if failed_turns >= MAX_FAILED_TURNS:
            raise NoAnswer(f"the model made no valid call of a tool in {MAX_FAILED_TURNS} turns in a row")

        blocks = [block.to_dict(mode="json", warnings=False, exclude_none=True) for block in message.content]
        reminder = f"Go on with a tool, or call {_tool_name(finish)}."
        messages.append({"role": "assistant", "content": blocks or _EMPTY_CONTENT})
        messages.append({"role": "user", "content": results or reminder})
        messages = _drop_old_turns(messages)
    raise NoAnswer(f"the model had not finished after {MAX_TURNS} turns")


async def _call_tool(tools_by_name: dict[str, Tool], name: str, arguments: object) -> str:
    if name not in tools_by_name:
        raise ToolError(f"there is no tool called {name}")
    tool = tools_by_name[name]
    return await tool.run(tool.arguments.model_validate(arguments))


def _tool_name(arguments: type[BaseModel]) -> str:
    return arguments.__name__.lower()


def _tool_definition(arguments: type[BaseModel]) -> Json:
    schema = arguments.model_json_schema()
    description = schema.pop("description", "")
    return {"name": _tool_name(arguments), "description": description, "input_schema": schema}


def _tool_result(call_id: str, output: str, is_error: bool) -> Json:
    if len(output) > MAX_RESULT_CHARS:
        half = MAX_RESULT_CHARS // 2
        output = f"{output[:half]}\n[left out]\n{output[-half:]}"
    return {"type": "tool_result", "tool_use_id": call_id, "content": quoted(output), "is_error": is_error}


def _drop_old_turns(messages: list[Json]) -> list[Json]:
    """Keeps the prompt and the latest turns. Half goes at once, so that the prompt cache is seldom invalidated."""
    if len(json.dumps(messages)) <= MAX_CONVERSATION_CHARS:
        return messages
    first, *turns = messages
    while len(turns) > 2 and len(json.dumps(turns)) > MAX_CONVERSATION_CHARS / 2:
        turns = turns[2:]
    prompt = first["content"].removesuffix(_TRUNCATION_NOTICE) + _TRUNCATION_NOTICE
    return [{"role": "user", "content": prompt}, *map(_without_thinking, turns)]


def _without_thinking(message: Json) -> Json:
    """The API refuses a thinking block once what came before it has changed."""
    if isinstance(message["content"], str):
        return message
    blocks = [block for block in message["content"] if "thinking" not in block["type"]]
    return message | {"content": blocks or _EMPTY_CONTENT}
