"""The time and memory of `arbor profile` on 1 GB Kineto traces, generated with known totals.

Usage: python benchmarks/traces.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import IO

SIZE = 10**9
EVENT = (
    '{"ph": "X", "cat": "%s", "name": "%s_%d", "pid": 7, "tid": 7, "ts": %d.125, "dur": %d.5, '
    '"args": {"External id": %d, "correlation": %d, "Ev Idx": 0}},\n'
)
# An outer event of 8.5 us around an inner one of 2.5 us, and the time that is to be found in each such pair.
KINDS = {"device kernels": ("cpu_op", "kernel", 2.5), "CPU operators": ("cpu_op", "cpu_op", 8.5)}


def write_trace(file: IO[str], outer: str, inner: str) -> int:
    """Returns the number of pairs."""
    pairs = 0
    written = file.write('{"traceEvents": [')
    while written < SIZE:
        pairs += 1
        start = 4_900_000_000_000 + 10 * pairs
        written += file.write(EVENT % (outer, "aten::linear", pairs % 50, start, 8, pairs, pairs))
        written += file.write(EVENT % (inner, "gemm", pairs % 500, start + 1, 2, pairs, pairs))
    file.write("{}]}")
    file.flush()
    return pairs


def measure(name: str, outer: str, inner: str, us_per_pair: float) -> None:
    with tempfile.NamedTemporaryFile("w") as trace, tempfile.TemporaryFile() as result:
        pairs = write_trace(trace, outer, inner)
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-m", "arbor_cli", "profile", "--json", trace.name], stdout=result)
        _, _, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        result.seek(0)
        verdict = "right" if json.load(result)["total_us"] == pairs * us_per_pair else "WRONG"
    print(
        f"{name:15} {2 * pairs:,} events {seconds:5.1f} s ({usage.ru_utime:.1f} s of CPU) "
        f"{usage.ru_maxrss / 1024:4.0f} MiB  total {verdict}"
    )


if __name__ == "__main__":
    for name, kind in KINDS.items():
        measure(name, *kind)
