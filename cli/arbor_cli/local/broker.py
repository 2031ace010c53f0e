"""A command's share in the home's one nats-server. The first to come starts it; the last to go sees it end."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from arbor_cli.home import Home, write_private
from arbor_cli.local import programs
from arbor_eventstore import locks
from arbor_eventstore.broker import keeper, nats_server
from arbor_eventstore.broker.credentials import Credentials
from arbor_schemas.errors import Failed
from arbor_schemas.members import Role

PYTHON = (sys.executable, "-P", "-m")  # -P: files in the user's folder must not shadow modules
_LONGEST_STOP = 15

_CONFIG = """\
host: 127.0.0.1
ports_file_dir: "."
authorization {{ token: "{token}", timeout: 30 }}
{storage}"""


class HomeBroker:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._folder = home.folder("broker")
        self.log_file = self._folder / "nats.log"
        self._keeper: subprocess.Popen[str] | None = None

    def credentials(self, role: Role | None) -> Credentials:
        port, identity = (self._folder / keeper.PORT).read_text(), self.home.enroll(role or "reader")
        return Credentials(servers=(f"nats://{self.home.token}@127.0.0.1:{port}",), identity=identity)

    @contextmanager
    def joined(self) -> Iterator["HomeBroker"]:
        with self._door():
            share = locks.acquire(self._folder / keeper.CLIENTS, shared=True)
        try:
            self.ensure()
            yield self
        finally:
            share.release()
            self._see_out()

    def ensure(self) -> None:
        """Start a keeper, if there is none yet or it has been killed."""
        with self._door():
            if lock := locks.try_acquire(self._folder / keeper.KEEPER):
                with lock:
                    self._start(programs.find("nats-server"), lock.descriptor)

    def _start(self, program: Path, lock: int) -> None:
        storage = nats_server.storage(nats_server.version(program))
        write_private(self._folder / keeper.CONFIG, _CONFIG.format(token=self.home.token, storage=storage))
        with self.log_file.open("wb") as output:
            self._keeper = subprocess.Popen(
                [*PYTHON, keeper.__name__, program, str(lock)],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=output,
                pass_fds=[lock],
                start_new_session=True,
                text=True,
            )
        assert self._keeper.stdout
        with self._keeper.stdout as answer:
            if answer.readline().strip() != keeper.READY:
                raise Failed(
                    "\n  ".join(
                        [f"{program} did not start:", *self.log_file.read_text(errors="replace").splitlines()[-5:]]
                    )
                )

    def _see_out(self) -> None:
        deadline = time.monotonic() + _LONGEST_STOP
        while time.monotonic() < deadline:
            with self._door():
                if not locks.is_free(self._folder / keeper.CLIENTS):
                    return
                if locks.is_free(self._folder / keeper.KEEPER):
                    if self._keeper:
                        self._keeper.wait()
                    return
            time.sleep(0.02)

    def _door(self) -> locks.Lock:
        return locks.acquire(self._folder / keeper.DOOR)
