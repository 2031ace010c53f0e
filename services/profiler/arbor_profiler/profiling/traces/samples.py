"""Sampling profilers, by the function that was running: the text of `perf report`, and collapsed stacks."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from arbor_profiler.profiling.traces.tally import BadTrace, Tally

_SAMPLE_US = 10_000  # where a file does not say; py-spy's default
_NO_TIMES_NOTE = "The profile holds samples and no times, so each sample counts as 10 ms."

_MULTIPLIERS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9}
_EVENT = re.compile(r"# Samples: (\d{1,15})([KMG]?) +of events? '(.*)'")
_EVENT_COUNT = re.compile(r"# Event count \(approx\.\): (\d{1,20})")
# With call graphs, the first of two percentages includes the callees.
_ROW = re.compile(r" *(?:[\d.,]+% +)?(?P<self>\d{1,3}[.,]\d+)% (?P<columns>.*?)\[[.kguH]\] (?P<symbol>\S.*)")
_STACK = re.compile(r"(.*)[ \t](\d{1,18})\s*")
_PROCESS = re.compile(r'process \d+:"')  # py-spy's root frame, with the whole command line
_LIBRARY = re.compile(r"\.so\b|^\[")
_ADDRESS = re.compile(r"(?:0x[0-9a-f]+|0{8,})(?: \((.*)\))?")


def is_perf(first_lines: Sequence[str]) -> bool:
    return any(_EVENT.match(line) or _ROW.match(line) for line in first_lines[:50])


def is_collapsed(first_lines: Sequence[str]) -> bool:
    stacks = [line for line in first_lines if line.strip() and not line.startswith("#")]
    return bool(stacks and _STACK.fullmatch(stacks[0])) and any(";" in line for line in stacks)


@dataclass
class _PerfHeader:
    """What the comments above a report say."""

    event: str = ""
    samples: int = 10_000  # `perf report --quiet` gives percentages alone
    microseconds: float | None = None
    has_sample_column: bool = False  # with --show-nr-samples

    def read_line(self, line: str) -> None:
        if match := _EVENT.match(line):
            count, suffix, self.event = match.groups()
            self.samples = int(count) * _MULTIPLIERS[suffix]
        elif match := _EVENT_COUNT.match(line):
            if "-clock" in self.event:  # a clock's events are nanoseconds
                self.microseconds = int(match[1]) / 1000
        elif re.match(r"# .*(Overhead|Self) +Samples", line):
            self.has_sample_column = True


def read_perf(lines: Iterable[str]) -> Tally:
    tally = Tally("perf")
    header = _PerfHeader()
    percentages: list[float] = []
    line = ""
    for line in lines:
        if percentages and _EVENT.match(line):
            break  # a second event's report covers the same time again
        header.read_line(line)
        if row := _ROW.match(line):
            percentage = float(row["self"].replace(",", "."))
            percentages.append(percentage)
            if percentage:
                _add_perf_row(tally, row, percentage / 100, header)
    if not header.microseconds:
        tally.notes.append(_NO_TIMES_NOTE)
    tally.check_coverage(percentages, rounding_error=0.005, last_line=line)
    return tally


def _add_perf_row(tally: Tally, row: re.Match[str], share: float, header: _PerfHeader) -> None:
    columns = row["columns"].split() or ["unknown"]
    name = row["symbol"].split("  ")[0].strip()
    if _ADDRESS.fullmatch(name):
        library = columns[-1].strip("[]")
        name = f"[{library}]"
    has_count = header.has_sample_column and columns[0].isdecimal()
    count = int(columns[0]) if has_count else round(share * header.samples)
    total_us = header.microseconds or header.samples * _SAMPLE_US
    tally.add(name, share * total_us, max(1, count))
    if _LIBRARY.search(columns[-1]):
        tally.libraries.setdefault(name, columns[-1][:100])


def read_collapsed(lines: Iterable[str]) -> Tally:
    tally = Tally("stacks", notes=[_NO_TIMES_NOTE])
    for number, line in enumerate(lines, 1):
        if stack := _STACK.fullmatch(line):
            last_frame = stack[1].rpartition(";")[2].strip()
            count = int(stack[2])
            tally.add(_function_name(last_frame), count * _SAMPLE_US, count)
        elif line.strip() and not line.startswith("#"):
            problem = f"line {number} does not end in a count of samples, as collapsed stacks do"
            raise BadTrace(problem if line.endswith("\n") else f"it is truncated: {problem}")
    return tally


def _function_name(frame: str) -> str:
    """Addresses without a symbol go together, under their library."""
    if _PROCESS.match(frame):
        return "[no Python frame]"
    if address := _ADDRESS.fullmatch(frame):
        return f"[{address[1] or 'unknown'}]"
    return frame or "[unknown]"
