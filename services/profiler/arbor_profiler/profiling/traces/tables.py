"""The CSV files of rocprof, rocprofv3 and nsys: a row for each kernel, or for each of its dispatches."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from arbor_profiler.profiling.traces.tally import BadTrace, Tally

_PREAMBLE = 50  # lines; nsys reports its progress above the header
_WHOLE = re.compile(r"(\d{1,20}|\d{1,3}(?:[,.\s']\d{3}){1,6})(?:[.,]00?)?")  # a spreadsheet may group the digits
_NOT_KERNELS = re.compile(
    r"(hip|cuda|cu)[A-Z]\w+|hsa_\w+|KERNEL_DISPATCH|[A-Z]+_API\w*|MEMORY_\w+|\[CUDA mem.*|(?i:total)"
)
_GRAPHS = (
    "Unless nsys ran with --cuda-graph-trace=node, kernels inside CUDA graphs are missing, "
    "and the shares of the others are overstated."
)


class Layout(NamedTuple):
    """Columns by their titles, in lower case and without spaces or punctuation."""

    source: str
    name: str
    time: str  # a length; or an end, where there is a start
    calls: str = ""
    start: str = ""
    unit: float = 0.001  # in microseconds


_UNITS = {"ns": 0.001, "us": 1, "μs": 1, "ms": 1000, "s": 10**6}
_LAYOUTS = [
    Layout("rocprof-summary", "name", "totaldurationns", "calls"),
    Layout("rocprof-trace", "kernelname", "endtimestamp", start="starttimestamp"),
    Layout("rocprof-trace", "kernelname", "endns", start="beginns"),
    *(Layout("nsys-summary", "name", f"totaltime{unit}", "instances", unit=size) for unit, size in _UNITS.items()),
    *(Layout("nsys-trace", "name", f"duration{unit}", unit=size) for unit, size in _UNITS.items()),
]


class Header(NamedTuple):
    line: int
    delimiter: str
    titles: list[str]
    layout: Layout


def header(opening: Sequence[str]) -> Header | None:
    for (number, line), delimiter in product(enumerate(opening[:_PREAMBLE], 1), ",;\t|"):
        titles = _titles(line[:10_000].split(delimiter))
        for layout in _LAYOUTS:
            if {layout.name, layout.time, layout.calls, layout.start} <= {*titles, ""}:
                return Header(number, delimiter, titles, layout)
    return None


def read(lines: Iterable[str], header: Header) -> Tally:
    layout, percentages, rows = header.layout, list[float](), _Rows(lines, header)
    tally = Tally(layout.source, notes=[_GRAPHS] if layout.source.startswith("nsys") else [])
    for row in rows:
        if not _NOT_KERNELS.fullmatch(row[layout.name]):
            try:
                tally.add(row[layout.name], _length(row, layout), _whole(row[layout.calls]) if layout.calls else 1)
            except (ValueError, BadTrace) as error:
                raise BadTrace(f"line {rows.number}: {error}") from None
        if (cell := row.get("percentage", row.get("time"))) is not None and layout.calls:
            percentages.append(_percentage(cell))
    tally.check_whole(percentages, 0.05, rows.last)
    return tally


class _Rows:
    def __init__(self, lines: Iterable[str], header: Header) -> None:
        self.lines, self.header = lines, header
        self.number, self.last = header.line, ""

    def __iter__(self) -> Iterator[dict[str, str]]:
        titles = self.header.titles
        for line in islice(self.lines, self.header.line, None):
            self.number, self.last = self.number + 1, line
            cells = self._cells()
            if not any(cells) or _titles(cells[:1]) == titles[:1] != [""]:  # blank, or a second file's header
                continue
            if any(titles[len(cells) :]) or any(cells[len(titles) :]):
                raise self._broken(f"has {len(cells)} fields, and the header has {len(titles)}")
            row = dict(zip(titles, cells, strict=False))
            if not row[self.header.layout.name]:
                raise self._broken("names no kernel")
            yield row

    def _cells(self) -> list[str]:
        try:
            line = self.last.strip(" \n")
            reader = csv.reader([line], delimiter=self.header.delimiter, skipinitialspace=True, strict=True)
            return [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            raise self._broken(f"is not CSV ({error})") from None

    def _broken(self, fault: str) -> BadTrace:
        problem = f"line {self.number} {fault}"
        return BadTrace(problem if self.last.endswith("\n") else f"it is truncated: {problem}")


def _titles(cells: Iterable[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]


def _length(row: dict[str, str], layout: Layout) -> float:
    if layout.unit >= 1:
        return float(row[layout.time]) * layout.unit
    return (_whole(row[layout.time]) - (_whole(row[layout.start]) if layout.start else 0)) * layout.unit


def _percentage(cell: str) -> float:
    """Only a check on the file, so an unreadable one is no error."""
    try:
        return float(cell.strip("% ").replace(",", "."))
    except ValueError:
        return math.nan


def _whole(cell: str) -> int:
    if match := _WHOLE.fullmatch(cell):
        return int(re.sub(r"\D", "", match[1]))
    raise ValueError(f"{cell[:40]!r} is not a whole number; use the file as the profiler wrote it")
