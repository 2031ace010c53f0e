"""Starting and ending child processes."""

import ctypes
import signal
import subprocess
import sys
from contextlib import suppress

PYTHON = (sys.executable, "-P", "-m")  # -P: files in the user's folder must not shadow modules
_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    """A `preexec_fn`: on Linux, the kernel kills the child when the thread that started it ends."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def wait_or_kill(process: subprocess.Popen[bytes], timeout: float) -> None:
    """Waits for a process that has been asked to end, and kills it after `timeout` seconds."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout)
    process.kill()
    process.wait()
