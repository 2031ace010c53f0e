"""The home's own nats-server, which all of the home's commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Self

from arbor_cli.home import Home
from arbor_cli.local import programs
from arbor_eventstore.broker.credentials import Credentials
from arbor_eventstore.broker.embedded import EmbeddedBroker
from arbor_schemas.members import Role


class HomeBroker:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._broker = EmbeddedBroker(home.folder("broker"), home.token, partial(programs.find, "nats-server"))
        self.log_file = self._broker.log_file

    def credentials(self, role: Role | None) -> Credentials:
        """For a new member in this role, or a reader."""
        return Credentials(servers=(self._broker.url,), identity=self.home.enroll(role or "reader"))

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        """The server runs for as long as any command is inside this block."""
        with self._broker.in_use():
            yield self

    def ensure_running(self) -> None:
        """Starts the server again if its daemon has been killed."""
        self._broker.ensure_running()
