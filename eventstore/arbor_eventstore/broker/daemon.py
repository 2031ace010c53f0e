"""The daemon that runs a home's nats-server for as long as any command uses it. `embedded` starts it.

It also keeps the store's spare copy. It runs in the broker's folder, where three locks coordinate it with the commands:

- CLIENTS_LOCK is shared by all the commands that use the server.
- DAEMON_LOCK is held by the daemon and its server.
- STATE_LOCK is held while testing or acquiring either of the other two.
"""

import json
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from arbor_eventstore import locks
from arbor_eventstore.broker.spare.keeping import BeyondRepair, Spare
from arbor_eventstore.broker.spare.places import Places
from arbor_eventstore.broker.supervisor import Status, Supervisor
from arbor_eventstore.files import write_atomically

# Commands of earlier releases use the same names.
CLIENTS_LOCK = "clients.lock"
DAEMON_LOCK = "keeper.lock"
STATE_LOCK = "door.lock"
CONFIG_FILE = "nats.conf"
PORT_FILE = "port"

READY = "ready"  # printed once the server listens; anything else says why it will not

_ANY_PORT = "-1"
_POLL_INTERVAL = 0.1
_STOP_TIMEOUT = 10
_COPY_INTERVAL = 1  # seconds


class _Store:
    """Tells the spare where the server is in its life."""

    def __init__(self, allows_gaps: bool) -> None:
        self._spare = Spare(Places(Path.cwd()), allows_gaps)
        self._starting = True
        self._refused: list[str] = []
        self._copied_at = time.monotonic()

    def before_start(self) -> None:
        for stale in Path().glob("*.ports"):
            stale.unlink()
        while self._refused:
            self._spare.salvage(self._refused.pop())
        self._spare.mend(_run())
        self._starting = True

    def was_accepted(self) -> bool:
        """By the server that has just begun to listen. If not, it must start again."""
        self._refused = self._spare.refused()
        if self._refused:
            return False
        self._spare.accept_start()
        self._starting = False
        return True

    def is_whole(self) -> bool:
        """Call it often while the server runs."""
        if self._starting and _bound_port():
            return self.was_accepted()
        if self._starting or time.monotonic() - self._copied_at < _COPY_INTERVAL:
            return True
        self._copied_at = time.monotonic()
        return self._spare.update()

    def after_stop(self) -> None:
        self._spare.close(_run())


def _run() -> int | None:
    """Identifies the latest daemon, since that of every release writes the port's file."""
    file = Path(PORT_FILE)
    return file.stat().st_mtime_ns if file.exists() else None


def main(program: str, daemon_lock: locks.Lock, allows_gaps: bool) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    store = _Store(allows_gaps)
    supervisor = Supervisor(
        _command(program, _ANY_PORT),
        Path(),
        output=sys.stderr.fileno(),
        stop_timeout=_STOP_TIMEOUT,
        stop_when_disk_full=False,  # commands can still read
        pass_fds=[daemon_lock.descriptor],
        before_start=store.before_start,
    )
    try:
        # Clients that outlived the previous server are reconnecting to its port, so that is tried first.
        port = _start(supervisor, program, _previous_port()) or _start(supervisor, program, _ANY_PORT)
        while port and not store.was_accepted():
            supervisor.stop()
            port = _start(supervisor, program, port)
        if port is None:
            return
        supervisor.command = _command(program, port)
        _publish(port)
        print(READY, flush=True)
        with _supervise_until_unused(supervisor, store):
            supervisor.stop()
            store.after_stop()
            daemon_lock.release()
    except BeyondRepair as error:
        print(error, flush=True)
    finally:
        supervisor.stop()


def _command(program: str, port: str) -> list[str]:
    return [program, "--config", CONFIG_FILE, f"--port={port}"]


def _publish(port: str) -> None:
    if port == _previous_port():
        Path(PORT_FILE).touch()  # which needs no room on the disk
    else:
        write_atomically(Path(PORT_FILE), port, durable=False)


def _previous_port() -> str:
    file = Path(PORT_FILE)
    port = file.read_bytes() if file.exists() else b""
    return port.decode() if port.isdigit() else _ANY_PORT


def _start(supervisor: Supervisor, program: str, port: str) -> str | None:
    """Returns the port on which the server listens, or None if the server exited."""
    supervisor.command = _command(program, port)
    supervisor.start()
    while supervisor.running:
        if bound := _bound_port():
            return bound
        time.sleep(0.01)
    return None


def _bound_port() -> str | None:
    """nats-server writes a `.ports` file once it listens."""
    for file in Path().glob("*.ports"):
        with suppress(ValueError):  # half written
            url: str = json.loads(file.read_text())["nats"][0]
            return url.rpartition(":")[2]
    return None


def _supervise_until_unused(supervisor: Supervisor, store: _Store) -> locks.Lock:
    """Returns STATE_LOCK, still held, so that no command joins a server that is about to stop."""
    while True:
        state_lock = locks.acquire(Path(STATE_LOCK))
        if locks.is_free(Path(CLIENTS_LOCK)):
            return state_lock
        state_lock.release()
        if supervisor.check() is Status.EXITED or not store.is_whole():
            supervisor.request_restart()
        time.sleep(_POLL_INTERVAL)


if __name__ == "__main__":
    main(sys.argv[1], locks.Lock(int(sys.argv[2])), allows_gaps=sys.argv[3] == str(True))
