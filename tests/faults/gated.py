"""The simulated server behind a gate, so that a fault can strike in mid-trial: `gated.py GATE [flags]`.

Each launch leaves its pid in GATE/held, and waits until that file is removed or GATE/open exists. It prints nothing,
so that a profiler has no log to store between a trial's end and its report.
"""

import fcntl
import os
import runpy
import sys
import time
from pathlib import Path

gate = Path(sys.argv.pop(1))
device = os.open(Path(os.environ["ARBOR_LOCKS"], "in-use"), os.O_CREAT)
try:
    fcntl.flock(device, fcntl.LOCK_EX | fcntl.LOCK_NB)  # until this process ends
except BlockingIOError:
    (gate / "overlapped").touch()
for folder in "launched", "held":
    (ticket := gate / folder / str(os.getpid())).touch()
while ticket.exists() and not (gate / "open").exists():
    time.sleep(0.02)
sys.stdout = None
runpy.run_path(str(Path(__file__).parents[1] / "support" / "server.py"), run_name="__main__")
