"""PyTorch's traces, from NVIDIA and AMD alike: the device's kernels, or else the CPU's operators."""

import sys
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import ijson  # type: ignore[import-untyped]
import numpy as np

from arbor_profiler.profiling.traces.tally import BadTrace, Tally

CPU = "kineto-cpu"


def read(pieces: Iterator[str], bare: bool) -> Tally:
    """A `bare` trace is the list of events alone."""
    trace, number = _Trace(), 0
    for number, event in enumerate(_events(pieces, "item" if bare else "traceEvents.item"), 1):
        try:
            trace.take(event)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
            raise BadTrace(f"event {number} lacks a name, a start or a duration: {str(event)[:120]}") from None
    if not number:
        raise BadTrace("it is JSON, but has no traceEvents; expected a trace from PyTorch's profiler")
    return trace.tally()


def _events(pieces: Iterator[str], place: str) -> Iterator[Any]:
    source = _Source(pieces)
    try:
        yield from ijson.items(source, place)  # `use_float` would refuse unsigned 64-bit ids
    except (ijson.JSONError, ValueError) as error:
        if source.ended:
            raise BadTrace("it is truncated: the JSON ends early; copy or record it again") from None
        raise BadTrace(f"it is not valid JSON: {str(error).splitlines()[0]}") from None


class _Source:
    """The text as a file. ijson reads a file three times as fast as it can be fed."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self.pieces, self.ended = pieces, False

    def read(self, size: int) -> bytes:
        piece = next(self.pieces, "") if size else ""
        self.ended = bool(size) and not piece
        return piece.encode()


class _Trace:
    def __init__(self) -> None:
        self.kernels = Tally("kineto")
        self.threads = defaultdict[object, _Thread](_Thread)
        self.graphs, self.launches = array("q"), array("q")  # correlation ids: of graph launches, and of kernels

    def take(self, event: dict[str, Any]) -> None:
        if event.get("ph") != "X":
            return
        kind = event.get("cat", "").lower()
        if kind == "kernel":
            self.kernels.add(str(event["name"]), float(event["dur"]))
            self.launches.append(_correlation(event))
            self.threads.clear()
        elif kind == "cpu_op" and not self.launches:
            self.threads[event.get("pid"), event.get("tid")].add(event)
        elif kind in ("cuda_runtime", "cuda_driver") and "GraphLaunch" in event["name"]:
            self.graphs.append(_correlation(event))

    def tally(self) -> Tally:
        tally = self.kernels if self.launches else self._operators()
        if hidden := np.isin(self.graphs, self.launches, invert=True).sum():
            tally.notes.append(
                f"{hidden} of {len(self.graphs)} graph launches show no kernels, so work outside graphs is overstated."
            )
        return tally

    def _operators(self) -> Tally:
        tally = Tally(CPU, notes=["The trace has no device kernels: these are the CPU's operators, by self time."])
        for thread in self.threads.values():
            for name, nanoseconds in thread.self_times():
                tally.add(name, nanoseconds / 1000)
        return tally


def _correlation(event: dict[str, Any]) -> int:
    return hash(event.get("args", {}).get("correlation"))


class _Thread:
    """Its operators nest, and may come in any order. Millions fit, as columns of nanoseconds."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.starts, self.lengths = array("q"), array("q")

    def add(self, event: dict[str, Any]) -> None:
        self.names.append(sys.intern(event["name"]))
        self.starts.append(round(event["ts"] * 1000))
        self.lengths.append(max(0, round(event["dur"] * 1000)))

    def self_times(self) -> Iterator[tuple[str, int]]:
        own, parents = self.lengths[:], list[int]()
        for index in np.lexsort((np.negative(self.lengths), np.asarray(self.starts))):
            start = self.starts[index]
            while parents and self._end(parents[-1]) <= start:
                parents.pop()
            if parents:
                own[parents[-1]] -= min(self._end(index), self._end(parents[-1])) - start
            parents.append(index)
        return zip(self.names, own, strict=True)

    def _end(self, index: int) -> int:
        return self.starts[index] + self.lengths[index]
