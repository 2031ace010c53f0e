"""Runs one command, and ends all that it started once the profiler lets go or dies.

A script, in a session of its own. Standard input brings the plan as one line of JSON, and is then a lifeline: the
kernel closes it however the profiler ends. The command's exit code goes to standard output, and its own output to
standard error. The device locks are inherited, so they are held until this exits.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36
_STOP_SECONDS = 60  # for the user's stop command; a container left running costs more than an overrun
_NOT_STARTED = 127


def main() -> None:
    plan = json.loads(sys.stdin.readline())
    _prctl(_SET_CHILD_SUBREAPER, 1)  # orphans become our children, even those in another session
    signals = _signal_pipe()
    try:
        command = subprocess.Popen(
            plan["words"],
            env=plan["env"],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            process_group=0,
            pass_fds=plan["fds"],
            preexec_fn=lambda: _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL),
        )
    except (OSError, ValueError) as error:
        _write(2, f"error: cannot run {plan['words'][0]}: {error}")
        _write(1, str(_NOT_STARTED))
        return
    try:
        _watch(command.pid, signals, detaches=bool(plan["stop"]))
    finally:
        if plan["stop"]:
            _stop(plan["stop"], plan["env"])
        _end(command.pid, plan["grace"])


def _signal_pipe() -> int:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return reader


def _watch(pid: int, signals: int, detaches: bool) -> None:
    """A wrapper that exits cleanly may have left the server running: among its children, or in a container."""
    codes: dict[int, int] = {}
    while 0 not in select.select([0, signals], [], [])[0] and set(os.read(signals, 256)) == {signal.SIGCHLD}:
        survivors = _reap(codes)
        if pid in codes and (codes[pid] or not (survivors or detaches)):
            _write(1, str(codes[pid]))
            return


def _stop(words: list[str], env: dict[str, str]) -> None:
    try:
        done = subprocess.run(words, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_STOP_SECONDS)
        _write(2, f"serve.stop exited with {done.returncode} {done.stderr.decode(errors='replace').strip()}")
    except (OSError, subprocess.TimeoutExpired) as error:
        _write(2, f"serve.stop failed: {error}")


def _end(group: int, grace: float) -> None:
    deadline = time.monotonic() + grace
    _send(signal.SIGTERM)
    while _reap({}):
        if time.monotonic() > deadline:
            _send(signal.SIGKILL)  # each time round, since a dying process may still fork
        time.sleep(0.01)
    if sys.platform != "linux":  # no subreaper there, so orphans are known by their group alone
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)


def _send(number: signal.Signals) -> None:
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.send_signal(number)


def _reap(codes: dict[int, int]) -> bool:
    """Note the children that have exited. True if any are left."""
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            codes[child[0]] = os.waitstatus_to_exitcode(child[1])
    except ChildProcessError:
        return False
    return True


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _write(descriptor: int, line: str) -> None:
    with suppress(OSError):  # the profiler may be gone
        os.write(descriptor, line.encode(errors="replace") + b"\n")


if __name__ == "__main__":
    main()
