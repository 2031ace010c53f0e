"""Runs one command, and ends every process that it started once the profiler is done with it or dies.

This is a script, run in a session of its own. It reads its plan from standard input as one line of JSON, and then
waits for that pipe to close, which the kernel does however the profiler ends. The command's exit code goes to standard
output, and the command's own output to standard error. The guard inherits the device locks, and holds them to its end.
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

from arbor_profiler.process.leftovers import Leftovers

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_SET_PARENT_DEATH_SIGNAL = 1  # options of prctl(2)
_SET_CHILD_SUBREAPER = 36
_STOP_SECONDS = 60  # for the user's stop command; a container left running costs more than an overrun
_MIN_LOOK_INTERVAL = 1  # seconds between looks at the command's open files, in case it is killed by another
_LOOK_SHARE = 1 / 300  # of the time: the guard shares a host with what is measured
_NOT_STARTED = 127  # the exit code that a shell gives


def main() -> None:
    plan = json.loads(sys.stdin.readline())
    _prctl(_SET_CHILD_SUBREAPER, 1)  # orphans become our children, even those in another session
    signals = _signal_pipe()
    leftovers = Leftovers()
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
        _write(_STDERR, f"error: cannot run {plan['words'][0]}: {error}")
        _write(_STDOUT, str(_NOT_STARTED))
        return
    try:
        _wait_for_exit(command.pid, signals, leftovers, may_detach=bool(plan["stop"]))
    finally:
        leftovers.note_open_files()
        leftovers.note_sockets()
        if plan["stop"]:
            _run_stop_command(plan["stop"], plan["env"])
        _terminate_all(command.pid, plan["grace"])
        for lock in leftovers.remove():
            _write(_STDERR, f"arbor: removed the lock {lock}, which this command held when it ended")


def _signal_pipe() -> int:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return reader


def _wait_for_exit(pid: int, signals: int, leftovers: Leftovers, may_detach: bool) -> None:
    """Returns when the command has ended, the profiler has closed the pipe, or a signal asks the guard to stop."""
    exit_codes: dict[int, int] = {}
    interval: float = _MIN_LOOK_INTERVAL
    while True:
        readable, _, _ = select.select([_STDIN, signals], [], [], interval)
        if not readable:
            start = time.process_time()
            leftovers.note_open_files()
            interval = max(_MIN_LOOK_INTERVAL, (time.process_time() - start) / _LOOK_SHARE)
            continue
        if _STDIN in readable:
            return
        received = set(os.read(signals, 256))
        if received != {signal.SIGCHLD}:
            return
        has_children = _reap(exit_codes)
        if pid not in exit_codes:
            continue
        # A wrapper that exits cleanly may have left the server running: among its children, or in a container.
        server_may_live = exit_codes[pid] == 0 and (has_children or may_detach)
        if not server_may_live:
            _write(_STDOUT, str(exit_codes[pid]))
            return


def _run_stop_command(words: list[str], env: dict[str, str]) -> None:
    try:
        done = subprocess.run(words, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_STOP_SECONDS)
        _write(_STDERR, f"serve.stop exited with {done.returncode} {done.stderr.decode(errors='replace').strip()}")
    except (OSError, subprocess.TimeoutExpired) as error:
        _write(_STDERR, f"serve.stop failed: {error}")


def _terminate_all(group: int, grace: float) -> None:
    deadline = time.monotonic() + grace
    _signal_descendants(signal.SIGTERM)
    while _reap({}):
        if time.monotonic() > deadline:
            _signal_descendants(signal.SIGKILL)  # each time round, since a dying process may still fork
        time.sleep(0.01)
    if sys.platform != "linux":  # without a subreaper, orphans can be found only by their process group
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)


def _signal_descendants(number: signal.Signals) -> None:
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.send_signal(number)


def _reap(exit_codes: dict[int, int]) -> bool:
    """Adds the children that have exited to `exit_codes`. True if any children are left."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return False
        if not pid:
            return True
        exit_codes[pid] = os.waitstatus_to_exitcode(status)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _write(descriptor: int, line: str) -> None:
    with suppress(OSError):  # the profiler may be gone
        os.write(descriptor, line.encode(errors="replace") + b"\n")


if __name__ == "__main__":
    main()
