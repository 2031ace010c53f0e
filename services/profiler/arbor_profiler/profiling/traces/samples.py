"""Sampling profilers, by the function that was running: the text of `perf report`, and collapsed stacks."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from arbor_profiler.profiling.traces.tally import BadTrace, Tally

_SAMPLE_US = 10_000  # where a file does not say; py-spy's default
_UNTIMED = "The file holds samples and no times, so each sample counts as 10 ms."

_EVENT = re.compile(r"# Samples: (\d{1,15})([KMG]?) +of events? '(.*)'")
_EVENT_COUNT = re.compile(r"# Event count \(approx\.\): (\d{1,20})")
# With call graphs, the first of two percentages includes the callees.
_ROW = re.compile(r" *(?:[\d.,]+% +)?(?P<self>\d{1,3}[.,]\d+)% (?P<columns>.*?)\[[.kguH]\] (?P<symbol>\S.*)")
_STACK = re.compile(r"(.*)[ \t](\d{1,18})\s*")
_PROCESS = re.compile(r'process \d+:"')  # py-spy's root frame, with the whole command line
_ADDRESS = re.compile(r"(?:0x[0-9a-f]+|0{8,})(?: \((.*)\))?")


def is_perf(opening: Sequence[str]) -> bool:
    return any(_EVENT.match(line) or _ROW.match(line) for line in opening[:50])


def is_collapsed(opening: Sequence[str]) -> bool:
    stacks = [line for line in opening if line.strip() and not line.startswith("#")]
    return bool(stacks and _STACK.fullmatch(stacks[0])) and any(";" in line for line in stacks)


@dataclass
class _Heading:
    """What the comments above a report say."""

    event: str = ""
    samples: int = 10_000  # `perf report --quiet` gives percentages alone
    microseconds: float | None = None
    counted: bool = False  # with --show-nr-samples

    def take(self, line: str) -> None:
        if match := _EVENT.match(line):
            self.event, self.samples = match[3], int(match[1]) * 1000 ** " KMG".index(match[2] or " ")
        elif (match := _EVENT_COUNT.match(line)) and "-clock" in self.event:
            self.microseconds = int(match[1]) / 1000
        elif re.match(r"# .*(Overhead|Self) +Samples", line):
            self.counted = True


def perf(lines: Iterable[str]) -> Tally:
    tally, heading, percentages, line = Tally("perf"), _Heading(), list[float](), ""
    for line in lines:
        if percentages and _EVENT.match(line):
            break  # the same time again, by another event
        heading.take(line)
        if row := _ROW.match(line):
            percentages.append(float(row["self"].replace(",", ".")))
            _add(tally, row, percentages[-1] / 100, heading)
    tally.notes += [] if heading.microseconds else [_UNTIMED]
    tally.check_whole(percentages, 0.005, line)
    return tally


def _add(tally: Tally, row: re.Match[str], share: float, heading: _Heading) -> None:
    columns, name = row["columns"].split() or ["unknown"], row["symbol"].split("  ")[0].strip()
    count = int(columns[0]) if heading.counted and columns[0].isdecimal() else round(share * heading.samples)
    if share:
        whole = heading.microseconds or heading.samples * _SAMPLE_US
        tally.add(f"[{columns[-1].strip('[]')}]" if _ADDRESS.fullmatch(name) else name, share * whole, max(1, count))


def collapsed(lines: Iterable[str]) -> Tally:
    tally = Tally("stacks", notes=[_UNTIMED])
    for number, line in enumerate(lines, 1):
        if stack := _STACK.fullmatch(line):
            tally.add(_function(stack[1].rpartition(";")[2].strip()), int(stack[2]) * _SAMPLE_US, int(stack[2]))
        elif line.strip() and not line.startswith("#"):
            problem = f"line {number} does not end in a count of samples, as collapsed stacks do"
            raise BadTrace(problem if line.endswith("\n") else f"it is truncated: {problem}")
    return tally


def _function(frame: str) -> str:
    """Addresses without a symbol go together, under their library."""
    if _PROCESS.match(frame):
        return "[no Python frame]"
    address = _ADDRESS.fullmatch(frame)
    return f"[{address[1] or 'unknown'}]" if address else frame or "[unknown]"
