"""A home's broker, as a command sees it. The first command starts its daemon, and the last waits for that to exit."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from arbor_eventstore import locks
from arbor_eventstore.broker import daemon, nats_server
from arbor_eventstore.files import write_atomically
from arbor_eventstore.processes import PYTHON
from arbor_schemas.errors import Failed

_SHUTDOWN_TIMEOUT = 15  # seconds
_POLL_INTERVAL = 0.02
_ALLOWS_GAPS = (2, 10)  # the first server to read a block that lacks some sequences

_CONFIG = """\
host: 127.0.0.1
ports_file_dir: "."
authorization {{ token: "{token}", timeout: 30 }}
{storage}
"""


class EmbeddedBroker:
    def __init__(self, folder: Path, token: str, find_program: Callable[[], Path]) -> None:
        """`find_program` may download nats-server, so it is called only when a server has to be started."""
        self.log_file = folder / "nats.log"
        self._folder = folder
        self._token = token
        self._find_program = find_program
        self._daemon: subprocess.Popen[str] | None = None  # if this process started it

    @property
    def url(self) -> str:
        port = (self._folder / daemon.PORT_FILE).read_text()
        return f"nats://{self._token}@127.0.0.1:{port}"

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """The server runs for as long as any process is inside this block."""
        with self._lock_state():
            client_lock = locks.acquire(self._folder / daemon.CLIENTS_LOCK, shared=True)
        try:
            self.ensure_running()
            yield
        finally:
            client_lock.release()
            self._wait_for_shutdown()

    def ensure_running(self) -> None:
        """Starts the daemon, if there is none yet or it has been killed."""
        with self._lock_state():
            if daemon_lock := locks.try_acquire(self._folder / daemon.DAEMON_LOCK):
                with daemon_lock:  # the daemon inherits it, and goes on holding it
                    self._start_daemon(daemon_lock)

    def _start_daemon(self, daemon_lock: locks.Lock) -> None:
        program = self._find_program()
        version = nats_server.version(program)
        config = _CONFIG.format(token=self._token, storage=nats_server.storage_config(version)).encode()
        file = self._folder / daemon.CONFIG_FILE
        if not file.exists() or file.read_bytes() != config:  # on a full disk, commands can still read
            write_atomically(file, config, private=True)
        with self.log_file.open("wb") as log:
            self._daemon = subprocess.Popen(
                [*PYTHON, daemon.__name__, program, str(daemon_lock.descriptor), str(version >= _ALLOWS_GAPS)],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[daemon_lock.descriptor],
                start_new_session=True,
                text=True,
            )
        assert self._daemon.stdout
        with self._daemon.stdout as output:
            first_line = output.readline().strip()
            if first_line not in ("", daemon.READY):
                raise Failed(f"{first_line}\n{output.read()}".strip())
        if not first_line:
            log_tail = self.log_file.read_text(errors="replace").splitlines()[-5:]
            raise Failed("\n  ".join([f"{program} did not start:", *log_tail]))

    def _wait_for_shutdown(self) -> None:
        """Returns at once if another command still uses the server."""
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT
        while time.monotonic() < deadline:
            with self._lock_state():
                if not locks.is_free(self._folder / daemon.CLIENTS_LOCK):
                    return
                if locks.is_free(self._folder / daemon.DAEMON_LOCK):
                    if self._daemon:
                        self._daemon.wait()
                    return
            time.sleep(_POLL_INTERVAL)

    def _lock_state(self) -> locks.Lock:
        return locks.acquire(self._folder / daemon.STATE_LOCK)
