"""Connects a command to the log, whether the home's own broker holds it or a deployment's."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from arbor_cli.deployment import fleet
from arbor_cli.home import Home
from arbor_cli.local.broker import HomeBroker
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.broker.connection import Connection, LogUnavailable
from arbor_eventstore.broker.credentials import Credentials
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.members import Role
from arbor_schemas.protocol.signing import SUBJECT, Entry

if TYPE_CHECKING:
    from arbor_eventstore.log import Log


@dataclass(frozen=True)
class Connector:
    home: Home
    credentials: Callable[[Role | None], Credentials]  # with no role, any that can read
    location: str  # what to look into when the log cannot be reached
    home_broker: HomeBroker | None = None  # a deployment's member has none

    @classmethod
    @contextmanager
    def open(cls, home: Home, credentials_file: Path | None = None) -> Iterator[Self]:
        """Without a deployment's credentials, the home's broker runs for as long as this is open."""
        file = credentials_file or home.credentials
        if file:
            credentials = fleet.load(file)
            yield cls(home, partial(_in_role, file, credentials), ", ".join(credentials.servers))
        else:
            with HomeBroker(home).in_use() as broker:
                yield cls(home, broker.credentials, str(broker.log_file), broker)

    def is_running(self, campaign: str) -> bool:
        """Whether services are at work on a campaign that has not ended. The log cannot tell.

        Raises Failed if the campaign only seems not to have ended, because its log is damaged.
        """
        if self.home_broker is None or self.home.is_running(campaign):
            return True
        self.home_broker.require_whole_log(campaign, start=0)
        return False

    def require_whole_artifacts(self) -> None:
        """For when one is missing: it may have rotted."""
        if self.home_broker:
            self.home_broker.require_whole_artifacts()

    @asynccontextmanager
    async def log(
        self,
        role: Role | None = "operator",
        campaign: str | None = None,
        on_entry: Callable[[Entry], None] | None = None,
        cache: Path | None = None,
    ) -> AsyncIterator["Log"]:
        from arbor_eventstore.log import connect  # late: a cached query needs no fold

        patient = None if role else False
        with self.explaining_failures():
            async with connect(self.credentials(role), campaign, on_entry, cache, patient, self._check) as log:
                yield log

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """For a command that folds less than all of the log."""
        with self.explaining_failures():
            async with Connection(self.credentials(None), before_search=self._check) as connection:
                await connection.create_streams()
                yield connection

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except LogUnavailable as error:
            raise Failed(f"{self.location}: {error}") from None
        except ArtifactMissing as error:
            self.require_whole_artifacts()
            raise Failed(f"{self.location}: {error}") from None

    def _check(self, subjects: str, start: float) -> None:
        if self.home_broker:
            campaign = subjects.removeprefix(f"{SUBJECT}.").partition(".")[0]
            self.home_broker.require_whole_log(campaign, start)


def _in_role(file: Path, credentials: Credentials, role: Role | None) -> Credentials:
    member = credentials.identity.certificate
    if role not in (None, member.role):
        raise BadInput(
            f"{file} is for the {member.role} {member.name}, and this needs the role {role}; "
            f"make a file with arbor enroll {role} NAME -o FILE, and set ARBOR_CREDENTIALS to it"
        )
    return credentials
