"""Reads what profilers write. Formats are told apart by their content, and none is held in memory whole."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TextIO

from arbor_profiler.profiling.text_files import open_text
from arbor_profiler.profiling.traces import kineto, samples, tables
from arbor_profiler.profiling.traces.tally import BadTrace, Tally
from arbor_schemas.profiles import Profile

__all__ = ["BadTrace", "merge", "read"]

_CHUNK_SIZE = 1 << 20  # characters; no line of a profiler's is longer
_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([{\]]|$))')
_FORMATS = "a Kineto trace, a rocprof or nsys CSV of kernels, the text of `perf report --stdio`, or collapsed stacks"


def read(file: Path) -> Profile:
    return _read_tally(file).profile()


def merge(files: Iterable[Path]) -> Profile:
    """The sum over all ranks' files of one format.

    Profilers also leave files that are no traces, and the same kernels in a second format. Device kernels are preferred
    to CPU operators, and then the format with the most time.
    """
    by_format: dict[str, Tally] = {}
    problems = []
    for file in files:
        try:
            tally = _read_tally(file)
            by_format.setdefault(tally.source, Tally(tally.source)).merge(tally)
        except BadTrace as error:
            problems.append(f"{file.name}: {error}")
    if not by_format:
        raise BadTrace("; ".join(problems[:3]) or "no trace was written")
    best = max(by_format.values(), key=lambda tally: (tally.source != kineto.CPU, tally.total_us))
    best.notes += [f"Left out {problem}." for problem in problems if "truncated" in problem][:3]
    return best.profile()


def _read_tally(file: Path) -> Tally:
    try:
        with file.open("rb") as stream:
            tally = _parse(open_text(stream))
    except EOFError:
        raise BadTrace("it is truncated: the gzip stream ends early; copy or record it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise BadTrace(f"its gzip stream is damaged ({error}); copy or record it again") from None
    except OSError as error:
        raise BadTrace(f"it cannot be read: {error.strerror or error}") from None
    if not tally.total_us:
        raise BadTrace("it holds no time in any kernel; record it while the server is under load")
    return tally


def _parse(stream: TextIO) -> Tally:
    head = stream.read(_CHUNK_SIZE)
    if not head.strip():
        raise BadTrace(f"it is empty; expected {_FORMATS}")
    if "\0" in head:
        raise BadTrace(
            "it is binary, or not UTF-8; turn perf.data into text with `perf report --stdio`, "
            "and an .nsys-rep with `nsys stats --report cuda_gpu_kern_sum --format csv`"
        )
    if _JSON_START.match(head):
        chunks = chain([head], iter(lambda: stream.read(_CHUNK_SIZE), ""))
        return kineto.read(chunks, is_bare_list=head.lstrip().startswith("["))
    first_lines = io.StringIO(head + stream.readline(_CHUNK_SIZE)).readlines()
    lines = chain(first_lines, iter(lambda: stream.readline(_CHUNK_SIZE), ""))
    if header := tables.find_header(first_lines):
        return tables.read(lines, header)
    if samples.is_perf(first_lines):
        return samples.read_perf(lines)
    if samples.is_collapsed(first_lines):
        return samples.read_collapsed(lines)
    raise BadTrace(f"it is not {_FORMATS}; it starts with {head.strip().splitlines()[0][:80]!r}")
