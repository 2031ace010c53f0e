"""The home's own nats-server, which all of the home's commands share."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from arbor_cli.home import Home
from arbor_cli.local import programs
from arbor_cli.local.full_disk import FullDiskNotice
from arbor_cli.view import text
from arbor_eventstore.broker import nats_server
from arbor_eventstore.broker.credentials import Credentials
from arbor_eventstore.broker.embedded import EmbeddedBroker
from arbor_eventstore.broker.spare import incidents
from arbor_eventstore.broker.spare.checking import Checker
from arbor_schemas.errors import Failed
from arbor_schemas.members import Role

_MAX_FINDINGS_SHOWN = 5
_READ_AGAIN = "run this again, and it is read from the spare"


class HomeBroker:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._broker = EmbeddedBroker(home.folder("broker"), home.token, partial(programs.find, "nats-server"))
        self.log_file = self._broker.log_file
        self._places = home.places
        self._full_disk = FullDiskNotice(self._places.broker)
        self._told: set[Path] = set()

    def credentials(self, role: Role | None) -> Credentials:
        """For a new member in this role, or a reader."""
        return Credentials(servers=(self._broker.url,), identity=self.home.enroll(role or "reader"))

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        """The server runs for as long as any command is inside this block."""
        self._full_disk.update()
        if not self.home.mend_root_key():
            text.print_notice(
                f"Warning: root.key in {self.home.path} is not the key of this home's campaigns, so none is shown.",
                "  It was damaged or replaced before it had a spare. Put it back from a backup.",
            )
        try:
            with self._broker.in_use():
                self._tell_of_damage()
                yield self
        finally:
            if self._tell_of_damage():
                text.print_notice("It was found while this command ran, which may have read too little: run it again.")

    def ensure_running(self) -> None:
        """Starts the server again if its daemon has been killed."""
        self._full_disk.update()
        self._broker.ensure_running()
        self._tell_of_damage()

    def require_whole_log(self, campaign: str, start: float) -> None:
        if not self._checker.log_is_whole(campaign, start):
            raise Failed(f"the log is damaged; {_READ_AGAIN}")

    def require_whole_artifacts(self) -> None:
        if not self._checker.artifacts_are_whole():
            raise Failed(f"an artifact is damaged; {_READ_AGAIN}")

    def warn_unless_syncing(self) -> None:
        program = programs.find("nats-server")
        if not nats_server.syncs(nats_server.version(program)):
            text.print_notice(
                f"Warning: {program} is older than 2.10 and does not sync its writes, so a power cut can lose events.",
                "  Upgrade it; or take it off PATH and out of ARBOR_NATS_SERVER, and Arbor fetches a newer one.",
            )

    @cached_property
    def _checker(self) -> Checker:
        return Checker(self._places)

    def _tell_of_damage(self) -> bool:
        """Returns whether there was any that this command had not yet told."""
        reports = incidents.reports(self._places.incidents)
        untold = [folder for folder in reports if folder not in self._told]
        for folder in untold:
            self._told.add(folder)
            if incidents.is_first_sight(folder):  # what was folded from a damaged log must not outlive it
                shutil.rmtree(self.home.path / "cache", ignore_errors=True)
                self.home.folder("cache")
            text.print_notice(
                "Warning: this home's log was damaged. Check the disk.",
                *(f"  {finding}" for finding in reports[folder][:_MAX_FINDINGS_SHOWN]),
                f"  The full report and the damaged bytes are in {folder}; delete it to end this warning.",
            )
        return bool(untold)
