"""Reads a table from CSV: a header, a column for each knob and then the speed, and the default in the first row."""

import csv
import io
import math
import re
from pathlib import Path

from arbor_schemas.settings import as_number
from benchmarks.search.tables import Table, normalised

MISSING = re.compile(r"|nan|#n/a|#.+[!?]", re.IGNORECASE)  # what an export leaves in place of a value


class BadTable(Exception):
    def __init__(self, path, line, problem):
        super().__init__(f"{path}, line {line}: {problem}" if line else f"{path}: {problem}")


def read(path):
    rows = _rows(path)
    if not rows:
        raise BadTable(path, 1, "the file is empty")
    (header_line, header), *rows = rows
    flags = _flags(path, header_line, header)
    if not rows:
        raise BadTable(path, header_line, "no row follows the header")

    speeds = {}
    lines = {}
    for line, cells in rows:
        if len(cells) != len(header):
            raise BadTable(path, line, f"the header has {len(header)} cells, and this row has {len(cells)}")
        *values, text = cells
        for name, value in zip(header[:-1], values, strict=True):
            if MISSING.fullmatch(value):
                raise BadTable(path, line, f"{name!r} has no value: its cell holds {value!r}")
        speed = _speed(path, line, text)
        if not speed and not speeds:
            raise BadTable(path, line, "the first row is the default, and needs a speed above 0")
        configuration = tuple(map(normalised, values))
        if speeds.setdefault(configuration, speed) != speed:
            raise BadTable(path, line, f"line {lines[configuration]} gives this configuration another speed")
        lines.setdefault(configuration, line)

    columns = dict(zip(flags, zip(*(cells[:-1] for _, cells in rows), strict=True), strict=True))
    ordered = {flag: _in_order(column) for flag, column in columns.items()}
    defaults = {flag: column[0] for flag, column in columns.items()}
    return Table(Path(path).stem, ordered, defaults, speeds)


def _rows(path):
    """The rows that are not blank, each with the line on which it starts."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadTable(path, None, error.strerror) from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise BadTable(path, line, "this is not UTF-8; save the file as UTF-8") from None
    reader = csv.reader(io.StringIO(text), skipinitialspace=True)
    rows = []
    line = 1
    try:
        for cells in reader:
            if any("\n" in cell.strip() for cell in cells):
                raise BadTable(path, line, "a quote is not closed on this line")
            rows.append((line, [cell.strip() for cell in cells]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadTable(path, line, error) from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _flags(path, line, header):
    if len(header) < 2:
        raise BadTable(path, line, "expected a header that names the knobs and then the speed, separated by commas")
    if "" in header:
        raise BadTable(path, line, f"column {header.index('') + 1} has no name")
    *names, last = header
    if as_number(last) is not None:
        raise BadTable(path, line, "expected a header, and found a row of values")
    if last.lower() != "speed" and "speed" in map(str.lower, names):
        raise BadTable(path, line, "the speed must be the last column")
    flags = ["--" + re.sub(r"^\W|[^\w.-]", "_", name) for name in names]
    for name, flag in zip(names, flags, strict=True):
        if flags.count(flag) > 1:
            raise BadTable(path, line, f"two columns are named like {name!r}")
    return flags


def _speed(path, line, text):
    speed = as_number(text or "0")
    if speed is None or not math.isfinite(speed):
        raise BadTable(path, line, f"the speed {text!r} is not a number; write it like 1234.5, or leave it empty")
    if speed < 0:
        raise BadTable(path, line, f"the speed {text!r} is negative")
    return speed


def _in_order(column):
    """Numbers by size, then words as they first appear. Each keeps its first spelling."""
    spellings = {}
    for value in column:
        spellings.setdefault(normalised(value), value)
    # The default's row was moved to the top, so it says nothing of the order.
    values = dict.fromkeys(map(normalised, [*column[1:], column[0]]))
    numbers = sorted(value for value in values if isinstance(value, float))
    words = [value for value in values if isinstance(value, str)]
    return [spellings[value] for value in numbers + words]
