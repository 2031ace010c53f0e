"""Accuracy on labelled logs, then the time and memory of `arbor diagnose` on 100 MB logs.

Usage: python benchmarks/diagnosis.py [LABELLED.jsonl]    (each row has `log` and `cause`)
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from arbor_critic.root_cause.diagnosis import diagnose

SIZE = 100_000_000
FAULT = b"\nRuntimeError: CUDA error: an illegal memory access was encountered\nKilled\n"
FILLERS = {
    "requests": b'INFO: 127.0.0.1:%d - "POST /v1/completions HTTP/1.1" 200 OK\n',
    "errors": b"[rank%d] RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)\n",
    "progress bars": b"\r\x1b[32mLoading shards\x1b[0m: %d |\xe2\x96\x88\xe2\x96\x88\xff\xfe      | 2.04it/s",
    "one line": b"token %d ",
}


def accuracy(file: Path) -> None:
    cases = [json.loads(line) for line in file.read_text().split("\n") if line.strip()]
    pairs = Counter((case["cause"], diagnose([case["log"]]).cause) for case in cases)
    right = sum(count for (label, found), count in pairs.items() if label == found)
    unknown = sum(count for (_, found), count in pairs.items() if found == "unknown")
    print(f"right {right}/{len(cases)} ({right / len(cases):.1%}), unknown {unknown / len(cases):.1%}")
    for (label, found), count in pairs.most_common():
        if label != found:
            print(f"  {count} of {label} taken for {found}")


def cost(name: str, filler: bytes) -> None:
    with tempfile.NamedTemporaryFile() as log:
        while (start := log.tell()) < SIZE:
            log.write(b"".join(filler % (start + number) for number in range(1000)))
        log.write(FAULT)
        log.flush()
        began = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-m", "arbor_cli", "diagnose", log.name], stdout=subprocess.PIPE)
        usage = os.wait4(child.pid, 0)[2]
        seconds, cause = time.perf_counter() - began, child.communicate()[0].decode().partition("\n")[0]
    print(f"{name:14} {seconds:5.1f} s ({usage.ru_utime:.1f} s of CPU) {usage.ru_maxrss / 1024:4.0f} MiB  {cause}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path, nargs="?")
    if labelled := parser.parse_args().labelled:
        accuracy(labelled)
    for name, filler in FILLERS.items():
        cost(name, filler)
