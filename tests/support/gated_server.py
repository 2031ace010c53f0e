"""The simulated server behind a gate: `gated_server.py FOLDER [flags]`. Tests work the gate with `gate.Gate`.

Each launch leaves its pid in FOLDER/held, and waits until that file is removed or FOLDER/open exists.
"""

import fcntl
import os
import sys
import time
from pathlib import Path

import server  # a script finds the modules beside it


def main():
    folder = Path(sys.argv.pop(1))
    device = os.open(Path(os.environ["ARBOR_LOCKS"], "in-use"), os.O_CREAT)
    try:
        fcntl.flock(device, fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until this process ends
    except BlockingIOError:
        (folder / "overlapped").touch()

    pid = str(os.getpid())
    (folder / "launched" / pid).touch()
    ticket = folder / "held" / pid
    ticket.touch()
    while ticket.exists() and not (folder / "open").exists():
        time.sleep(0.02)
    server.main()


if __name__ == "__main__":
    main()
