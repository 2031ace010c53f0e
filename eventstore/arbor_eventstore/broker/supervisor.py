"""Starts, watches, restarts and stops one nats-server, for a home (`embedded`) or a deployment (`standalone`).

It imports only the standard library, since a command waits for the home's daemon to start.
"""

import enum
import math
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from arbor_eventstore.processes import die_with_parent, wait_or_kill

STORE_FOLDER = "store"  # JetStream's files, inside the broker's folder
_MIN_FREE_BYTES = 1 << 20  # a disk with less is full
_MIN_START_INTERVAL = 1  # seconds


class Status(enum.Enum):
    RUNNING = enum.auto()
    RESTARTING = enum.auto()
    DISK_FULL = enum.auto()  # the server is restarted once there is room
    EXITED = enum.auto()  # by itself; it stays down until `request_restart`


class Supervisor:
    """Call `check` several times a second. Its first call starts the server, unless `start` has."""

    def __init__(
        self,
        command: Sequence[str | Path],
        folder: Path,
        *,
        output: int,
        stop_timeout: float,
        stop_when_disk_full: bool,
        pass_fds: Sequence[int] = (),
        env: Mapping[str, str] | None = None,
        before_start: Callable[[], None] = lambda: None,
    ) -> None:
        """The server runs in `folder`, and writes its log to the descriptor `output`."""
        self.command = command  # a change applies from the next start
        self._folder = folder
        self._output = output
        self._stop_timeout = stop_timeout
        self._stop_when_disk_full = stop_when_disk_full
        self._pass_fds = pass_fds
        self._env = env
        self._before_start = before_start
        self._process: subprocess.Popen[bytes] | None = None
        self._needs_start = True
        self._started_at = -math.inf

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def exit_code(self) -> int | None:
        return self._process.poll() if self._process else None

    def start(self) -> None:
        self._before_start()
        self._process = subprocess.Popen(
            self.command,
            cwd=self._folder,
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            pass_fds=self._pass_fds,
            umask=0o077,
            start_new_session=True,  # Ctrl-C must reach only the supervisor
            preexec_fn=die_with_parent,
        )
        self._needs_start = False
        self._started_at = time.monotonic()

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            wait_or_kill(self._process, self._stop_timeout)

    def request_restart(self) -> None:
        self._needs_start = True

    def check(self) -> Status:
        """Takes the next step towards a running server."""
        if self._disk_is_full():
            self.request_restart()  # after a failed write, nats-server may never store again
            if self._stop_when_disk_full:
                self.stop()
            return Status.DISK_FULL
        if not self._needs_start:
            return Status.RUNNING if self.running else Status.EXITED
        if self.running:
            self.stop()
            return Status.RESTARTING  # so that the caller reads the old server's last output before the new one starts
        if time.monotonic() - self._started_at < _MIN_START_INTERVAL:
            return Status.RESTARTING
        self.start()
        return Status.RUNNING

    def _disk_is_full(self) -> bool:
        store = self._folder / STORE_FOLDER  # it may be a disk of its own
        disk = shutil.disk_usage(store if store.exists() else self._folder)
        return disk.free < _MIN_FREE_BYTES < disk.total  # some file systems report no size at all
