"""A detached process that runs a home's nats-server for as long as any command uses it.

It works in the broker's folder, where three locks order it with the commands. Each command shares CLIENTS. The keeper
and its server hold KEEPER. Whoever tests or takes either of those holds DOOR meanwhile.
"""

import ctypes
import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from arbor_eventstore import locks

DOOR, CLIENTS, KEEPER = "door.lock", "clients.lock", "keeper.lock"
CONFIG, PORT, STORE = "nats.conf", "port", "store"
READY = "ready"

_ANY_PORT = "-1"
_ROOM = 1 << 20  # bytes; a disk with less is full
_PR_SET_PDEATHSIG = 1


class Server:
    def __init__(self, program: str, lock: int) -> None:
        self._program, self._lock = program, lock
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, port: str) -> bool:
        for stale in Path().glob("*.ports"):
            stale.unlink()
        command = [self._program, "--config", CONFIG, f"--port={port}"]
        self._process = subprocess.Popen(command, stdout=sys.stderr, pass_fds=[self._lock], preexec_fn=die_with_parent)
        while self.alive:
            if bound := _bound_port():
                Path(f"{PORT}.new").write_text(bound)
                Path(f"{PORT}.new").replace(PORT)
                return True
            time.sleep(0.01)
        return False

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(10)
            self._process.kill()
            self._process.wait()


def die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def disk_full(folder: Path) -> bool:
    """After a failed write nats-server may never store again, so it is restarted once there is room."""
    disk = shutil.disk_usage(store if (store := folder / STORE).exists() else folder)
    return disk.free < _ROOM < disk.total


def _bound_port() -> str | None:
    """The server writes this file once it listens."""
    for path in Path().glob("*.ports"):
        with suppress(ValueError):  # half written
            return str(json.loads(path.read_text())["nats"][0].rpartition(":")[2])
    return None


def _last_port() -> str:
    """Clients that outlived the last server are reconnecting to it."""
    return Path(PORT).read_text() if Path(PORT).exists() else _ANY_PORT


def _await_last_client(server: Server) -> locks.Lock:
    """Returns with the door shut, so that nobody joins a server that is about to stop."""
    full = False
    while True:
        door = locks.acquire(Path(DOOR))
        if locks.is_free(Path(CLIENTS)):
            return door
        door.release()
        was_full, full = full, disk_full(Path())
        if was_full and not full:
            server.stop()
        time.sleep(0.1 if server.alive or full or server.start(_last_port()) else 1)


def keep(program: str, lock: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server = Server(program, lock)
    try:
        if server.start(_last_port()) or server.start(_ANY_PORT):
            print(READY, flush=True)
            with _await_last_client(server), open(lock, "rb"):
                server.stop()
    finally:
        server.stop()


if __name__ == "__main__":
    keep(sys.argv[1], int(sys.argv[2]))
