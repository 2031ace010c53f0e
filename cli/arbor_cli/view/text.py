"""All output passes through here, where text from users and servers stays text."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from arbor_schemas.units import format_duration


def plain(text: str) -> str:
    """One line, with whatever a terminal would obey spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def duration(seconds: float) -> str:
    return format_duration(max(0, round(seconds)))


def count(number: int, one: str, many: str = "") -> str:
    return f"{number} {one if number == 1 else many or one + 's'}"


def print_notice(*lines: str) -> None:
    with suppress(OSError):  # a closed terminal must not keep a campaign from ending in good order
        print(*map(plain, lines), sep="\n", file=sys.stderr, flush=True)


def print_lines(lines: Iterable[str]) -> None:
    """Never wrapped, so that a command can be pasted."""
    for line in lines:
        print(plain(line))


def print_styled(lines: Iterable[Text]) -> None:
    console = Console()
    for line in lines:
        console.print(line, soft_wrap=True)


def print_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Nothing is cut to fit: a wide table is for a pager."""
    cells = [[plain(_cell(value)) for value in row] for row in (columns, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, dict | list | tuple | bool):
        return json.dumps(_jsonable(value), ensure_ascii=False)
    return "NULL" if value is None else str(value)


def print_json(value: object) -> None:
    print(json.dumps(_jsonable(value), indent=2))


def _jsonable(value: object) -> object:
    if isinstance(value, dict):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
