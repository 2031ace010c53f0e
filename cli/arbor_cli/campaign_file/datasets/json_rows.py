"""The rows of JSON Lines or of one JSON document. People save each under the other's name."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from arbor_cli.campaign_file.datasets.rows import KNOWN, BadFile, Row, named

_DECODER = json.JSONDecoder(object_pairs_hook=named)
_VALUE = re.compile(r"\S")


def rows(lines: Iterator[str], wrapped: bool) -> Iterator[Row]:
    """`wrapped` says whether a lone object may be a holder of the rows."""
    values = _values(lines)
    head = list(islice(values, 2))
    if len(head) != 1:
        return chain(head, values)
    items = _held(head[0].value) if wrapped else head[0].value
    if not isinstance(items, list) or _is_chat(items):
        return iter(head)
    return (Row(f"row {number}", item) for number, item in enumerate(items, 1))


def _held(value: Any) -> Any:
    """The list in an object that has just one, and is not itself a row."""
    if not isinstance(value, dict):
        return value
    lists = [key for key, item in value.items() if isinstance(item, list)]
    return value[lists[0]] if len(lists) == 1 and KNOWN.isdisjoint(value.keys() - lists) else value


def _is_chat(items: list[Any]) -> bool:
    keys = items[0].keys() if items and isinstance(items[0], dict) else set()
    return keys >= {"role", "content"} or keys >= {"from", "value"}


def _values(lines: Iterator[str]) -> Iterator[Row]:
    """A line at a time, so that JSON Lines of any size fit in memory."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    for index, (number, line) in enumerate(filled):
        if index == 0 and _continues(line):
            line += "".join(lines)
        yield from _decoded(line.rstrip(), number)


def _continues(line: str) -> bool:
    return not line.rstrip().endswith(("}", "]", '"')) or line.count("[") > line.count("]")


def _decoded(text: str, line: int) -> Iterator[Row]:
    start = end = 0
    while found := _VALUE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _syntax(error, line + text.count("\n", start, error.pos)) from None
        except RecursionError:
            raise BadFile("is nested too deeply; give flat rows", f"line {line}") from None
        except ValueError as error:
            raise BadFile(f"a row that starts here or below {error}", f"line {line}") from None
        yield Row(f"line {line}", value)


def _syntax(error: json.JSONDecodeError, line: int) -> BadFile:
    return BadFile(
        f"is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno}); "
        "check the double quotes, commas and brackets up to there, and remove any comments",
        f"line {line}",
    )
