"""What a command can do with the log, whether a home's own broker holds it or a deployment's."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from arbor_cli.embedded.home import Home
from arbor_cli.errors import Failed
from arbor_eventstore.credentials import Credentials
from arbor_eventstore.link import Link, LogUnavailable
from arbor_schemas.members import Role
from arbor_schemas.signing import Entry

if TYPE_CHECKING:
    from arbor_eventstore.log import Log


class Way(ABC):
    def __init__(self, home: Home, where: str) -> None:
        """`where` says what to look into when the log cannot be reached."""
        self.home, self._where = home, where

    @abstractmethod
    def credentials(self, role: Role | None) -> Credentials:
        """With no role, any that can read will do."""

    @abstractmethod
    def runs(self, campaign: str) -> bool:
        """Whether services are at work on a campaign that has not ended. The log cannot tell."""

    @asynccontextmanager
    async def log(
        self,
        role: Role | None = "operator",
        campaign: str | None = None,
        on_entry: Callable[[Entry], None] | None = None,
        cache: Path | None = None,
    ) -> AsyncIterator["Log"]:
        from arbor_eventstore.log import connect  # late: a cached query needs no fold

        with self._explained():
            async with connect(self.credentials(role), campaign, on_entry, cache, None if role else False) as log:
                yield log

    @asynccontextmanager
    async def link(self) -> AsyncIterator[Link]:
        """A bare connection, for a command that folds less than all of the log."""
        with self._explained():
            async with Link(self.credentials(None)) as link:
                await link.create_streams()
                yield link

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except LogUnavailable as error:
            raise Failed(f"{self._where}: {error}") from None
