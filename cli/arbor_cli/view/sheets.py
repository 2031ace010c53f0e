"""CSV in which text stays text, in a spreadsheet and on a terminal."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal

from arbor_cli.view.text import plain

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")  # some spreadsheets also obey the full-width forms


def print_csv(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in columns, *rows:
        print(",".join(map(_cell, row)) or '""')  # readers skip a blank line


def _cell(value: object) -> str:
    """The csv module cannot do this: it quotes NULL too, or else not text with a semicolon, where some would split."""
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, dict | list | tuple):
        return _text(json.dumps(value, ensure_ascii=False, default=str))
    if isinstance(value, int | float | Decimal):
        return str(value)
    return "" if value is None else _text(str(value))


def _text(value: str) -> str:
    text = "\n".join(map(plain, value.split("\n"))).replace('"', '""')
    return f'"\'{text}"' if _FORMULA.match(text) else f'"{text}"'
