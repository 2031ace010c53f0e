"""Reads what profilers write. Formats are told apart by their content, and none is held in memory whole."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TextIO

from arbor_profiler.profiling.text_files import decoded
from arbor_profiler.profiling.traces import kineto, samples, tables
from arbor_profiler.profiling.traces.tally import BadTrace, Tally
from arbor_schemas.profiles import Profile

__all__ = ["BadTrace", "merge", "read"]

_PIECE = 1 << 20  # characters; no line of a profiler's is longer
_JSON = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([{\]]|$))')
_FORMATS = "a Kineto trace, a rocprof or nsys CSV of kernels, the text of `perf report --stdio`, or collapsed stacks"


def read(file: Path) -> Profile:
    return _tally(file).profile()


def merge(files: Iterable[Path]) -> Profile:
    """The sum over ranks. Profilers leave other files beside those, and the same kernels in a second format."""
    found: dict[str, Tally] = {}
    problems = []
    for file in files:
        try:
            tally = _tally(file)
            found.setdefault(tally.source, Tally(tally.source)).absorb(tally)
        except BadTrace as error:
            problems.append(f"{file.name}: {error}")
    if not found:
        raise BadTrace("; ".join(problems[:3]) or "no trace was written")
    best = max(found.values(), key=lambda tally: (tally.source != kineto.CPU, tally.total_us))
    best.notes += [f"Left out {problem}." for problem in problems if "truncated" in problem][:3]
    return best.profile()


def _tally(file: Path) -> Tally:
    try:
        with file.open("rb") as stream:
            tally = _parsed(decoded(stream))
    except EOFError:
        raise BadTrace("it is truncated: the gzip stream ends early; copy or record it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise BadTrace(f"its gzip stream is damaged ({error}); copy or record it again") from None
    except OSError as error:
        raise BadTrace(f"it cannot be read: {error.strerror or error}") from None
    if not tally.total_us:
        raise BadTrace("it holds no time in any kernel; record it while the server is under load")
    return tally


def _parsed(stream: TextIO) -> Tally:
    head = stream.read(_PIECE)
    if not head.strip():
        raise BadTrace(f"it is empty; expected {_FORMATS}")
    if "\0" in head:
        raise BadTrace(
            "it is binary, or not UTF-8; turn perf.data into text with `perf report --stdio`, "
            "and an .nsys-rep with `nsys stats --report cuda_gpu_kern_sum --format csv`"
        )
    if _JSON.match(head):
        return kineto.read(chain([head], iter(lambda: stream.read(_PIECE), "")), bare=head.lstrip()[0] == "[")
    opening = io.StringIO(head + stream.readline(_PIECE)).readlines()
    lines = chain(opening, iter(lambda: stream.readline(_PIECE), ""))
    if header := tables.header(opening):
        return tables.read(lines, header)
    if samples.is_perf(opening):
        return samples.perf(lines)
    if samples.is_collapsed(opening):
        return samples.collapsed(lines)
    raise BadTrace(f"it is not {_FORMATS}; it starts with {head.strip().splitlines()[0][:80]!r}")
