"""CSV output that a spreadsheet will not run as formulas, nor a terminal as control codes."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal

from arbor_cli.printable import escape_unprintable

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")  # some spreadsheets also obey the full-width forms


def print_csv(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in [columns, *rows]:
        print(",".join(map(_format_cell, row)) or '""')  # readers skip a blank line


def _format_cell(value: object) -> str:
    """Quotes all text, since some spreadsheets split at a semicolon, but not NULL. The csv module has no such mode."""
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, dict | list | tuple):
        return _quote(json.dumps(value, ensure_ascii=False, default=str))
    if isinstance(value, int | float | Decimal):
        return str(value)
    return "" if value is None else _quote(str(value))


def _quote(value: str) -> str:
    text = "\n".join(escape_unprintable(line) for line in value.split("\n"))
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"'
