"""Printing. All output passes through here, so that text from users and servers cannot control the terminal."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from arbor_cli.printable import escape_unprintable


def print_notice(*lines: str) -> None:
    """To standard error."""
    with suppress(OSError):  # a closed terminal must not keep a campaign from shutting down cleanly
        print(*map(escape_unprintable, lines), sep="\n", file=sys.stderr, flush=True)


def print_lines(lines: Iterable[str]) -> None:
    """Never wrapped, so that a command can be pasted."""
    for line in lines:
        print(escape_unprintable(line))


def print_styled(lines: Iterable[Text]) -> None:
    console = Console()
    for line in lines:
        console.print(line, soft_wrap=True)


def print_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Nothing is cut or wrapped to fit the terminal: a wide table is for a pager."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    blocks = []
    for index, name in enumerate(columns):
        heading = escape_unprintable(name)
        cells = [escape_unprintable(_format_cell(row[index])) for row in rows]
        table.add_column(Text(heading), width=max(map(cell_len, [heading, *cells])))
        blocks.append(Segments([Segment(cell) for cell in cells], new_lines=True))
    if rows:
        table.add_row(*blocks)  # rich lays out one tall row many times faster than a row for each of `rows`
    for line in Console(width=sys.maxsize).render_lines(table, pad=False):
        print("".join(segment.text for segment in line).rstrip())


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, dict | list | tuple | bool):
        return json.dumps(_to_json_value(value), ensure_ascii=False)
    return "NULL" if value is None else str(value)


def print_json(value: object) -> None:
    print(json.dumps(_to_json_value(value), indent=2))


def _to_json_value(value: object) -> object:
    """NaN and infinity become null, and a type that JSON lacks becomes text."""
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    return str(value)
