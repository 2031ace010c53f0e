"""Text that keeps within the terminal's width. In a pipe nothing is wrapped, unless COLUMNS is set."""

import shutil
import sys
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from arbor_cli.printable import escape_unprintable

_NARROWEST = 20
_GAP = 2  # between the columns of `text.print_table`


def width() -> int:
    return max(_NARROWEST, shutil.get_terminal_size(fallback=(sys.maxsize, 1)).columns)


def table_fits(rows: Sequence[Sequence[str]]) -> bool:
    """The headings are among the rows."""
    widths = [max(cell_len(escape_unprintable(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return sum(widths) + _GAP * (len(widths) - 1) <= width()


def wrapped(line: str, indent: int = 0, hang: int = 2) -> Iterator[str]:
    """Lines after the first are indented by `hang` more."""
    parts = Text(escape_unprintable(line)).wrap(Console(), width() - indent - hang)
    for number, part in enumerate(parts):
        yield " " * (indent + hang if number else indent) + part.plain.rstrip()
