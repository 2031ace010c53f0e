"""The rows of a CSV or TSV file. The header shows the delimiter: prose in the cells misleads csv.Sniffer."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from arbor_cli.campaign_file.datasets.rows import PROMPT, BadFile, Row, name, named

HEADER_LINES = 20  # a title and notes may stand above it
ONE_COLUMN = "\0"  # never in a line, so commas in a lone column are text
MAX_CELL = 2**31 - 1
QUOTING = 'put a cell that holds a delimiter, a quote or a line break in "quotes", and double the quotes in it'


def delimiter(line: str) -> str | None:
    """The one that makes `line` a header."""
    for candidate in (ONE_COLUMN, "\t", ";", ","):
        if any(name(cell.strip().strip('"')) in PROMPT for cell in line.split(candidate)):
            return candidate
    return None


def rows(lines: Iterator[str]) -> Iterator[Row]:
    for number, line in enumerate(islice(lines, HEADER_LINES), 1):
        if found := delimiter(line):
            return _under_header(_records(chain([line], lines), found, number), decimal_comma=found == ";")
    raise BadFile("has no header; add one that names the columns, such as `prompt` or `question,answer`", "line 1")


def _records(lines: Iterable[str], separator: str, first: int) -> Iterator[tuple[str, list[str]]]:
    csv.field_size_limit(MAX_CELL)
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), first
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield f"line {start}", cells
            start = first + reader.line_num
    except csv.Error:
        raise BadFile(f"a quote is not closed at the end of its cell; {QUOTING}", f"line {start}") from None


def _under_header(records: Iterator[tuple[str, list[str]]], decimal_comma: bool) -> Iterator[Row]:
    where, header = next(records)
    try:
        named((column, None) for column in header)
    except ValueError as error:
        raise BadFile(str(error), where) from None
    width = max(position for position, column in enumerate(header, 1) if column)
    for where, cells in records:
        if len(cells) < width or any(cells[width:]):
            raise BadFile(f"has {len(cells)} cell(s) where the header names {width}; {QUOTING}", where)
        if cells != header:  # files that were joined repeat it
            yield Row(where, named(zip(header, cells, strict=False)), decimal_comma)
