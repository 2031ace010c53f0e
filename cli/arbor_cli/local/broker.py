"""The home's own nats-server, which all of the home's commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from arbor_cli.home import Home
from arbor_cli.local import programs
from arbor_cli.view import text
from arbor_eventstore.broker.credentials import Credentials
from arbor_eventstore.broker.embedded import EmbeddedBroker
from arbor_eventstore.broker.spare import incidents
from arbor_eventstore.broker.spare.copy import Places
from arbor_schemas.members import Role

_MAX_FINDINGS_SHOWN = 5


class HomeBroker:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._broker = EmbeddedBroker(home.folder("broker"), home.token, partial(programs.find, "nats-server"))
        self.log_file = self._broker.log_file
        self._places = Places(home.folder("broker"))
        self._told: set[Path] = set()

    def credentials(self, role: Role | None) -> Credentials:
        """For a new member in this role, or a reader."""
        return Credentials(servers=(self._broker.url,), identity=self.home.enroll(role or "reader"))

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        """The server runs for as long as any command is inside this block."""
        with self._broker.in_use():
            self._tell_of_damage()
            try:
                yield self
            finally:
                self._tell_of_damage()

    def ensure_running(self) -> None:
        """Starts the server again if its daemon has been killed."""
        self._broker.ensure_running()
        self._tell_of_damage()

    def _tell_of_damage(self) -> None:
        for folder, findings in incidents.reports(self._places.incidents).items():
            if folder not in self._told:
                self._told.add(folder)
                text.print_notice(
                    "Warning: this home's log was damaged. Check the disk.",
                    *(f"  {finding}" for finding in findings[:_MAX_FINDINGS_SHOWN]),
                    f"  The full report and the damaged bytes are in {folder}; delete it to end this warning.",
                )
