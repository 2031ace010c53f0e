"""How long `arbor --help` takes."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median


def once():
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("arbor"), "--help"], stdout=subprocess.DEVNULL, check=True)
    return 1000 * (time.perf_counter() - start)


if __name__ == "__main__":
    times = [once() for _ in range(21)]
    print(f"median {median(times):.0f} ms, slowest {max(times):.0f} ms, of {len(times)} runs")
