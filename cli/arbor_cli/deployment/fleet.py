"""A command's way to a deployment's log, by a member's credentials."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import nkeys  # type: ignore[import-untyped]

from arbor_cli.deployment import files
from arbor_cli.embedded.home import Home
from arbor_cli.errors import BadInput, Failed
from arbor_eventstore.credentials import Credentials
from arbor_eventstore.wire import inbox, tls_context
from arbor_schemas.members import Role
from arbor_schemas.signing import Entry

if TYPE_CHECKING:
    from arbor_eventstore.log import Log

_REMEDY = "use a file that this release's arbor enroll wrote"


class Fleet:
    fleet = True

    def __init__(self, home: Home, file: Path) -> None:
        self.home, self._file = home, file
        self._credentials = load(file)

    def credentials(self, role: Role | None) -> Credentials:
        """With no role, any member's will do."""
        member = self._credentials.identity.certificate
        if role not in (None, member.role):
            raise BadInput(
                f"{self._file} is for the {member.role} {member.name}, and this needs the role {role}; "
                f"make a file with arbor enroll {role} NAME -o FILE, and set ARBOR_CREDENTIALS to it"
            )
        return self._credentials

    @asynccontextmanager
    async def log(
        self,
        role: Role | None = "operator",
        campaign: str | None = None,
        on_entry: Callable[[Entry], None] | None = None,
        cache: Path | None = None,
    ) -> AsyncIterator["Log"]:
        from arbor_eventstore.log import LogUnavailable, connect  # late: a cached query needs no fold

        try:
            async with connect(self.credentials(role), campaign, on_entry, cache, None if role else False) as log:
                yield log
        except LogUnavailable as error:
            raise Failed(f"{', '.join(self._credentials.servers)}: {error}") from None

    def ensure(self) -> None:
        """A deployment's brokers are run by others."""


def load(file: Path) -> Credentials:
    credentials = files.read(file, Credentials, _REMEDY)
    if not (credentials.tls and credentials.jwt and credentials.seed):
        raise BadInput(f"{file} lacks tls, jwt or seed; {_REMEDY}")
    try:
        tls_context(credentials.tls)
        inbox(credentials.seed)
    except (OSError, ValueError, nkeys.NkeysError):
        raise BadInput(f"{file} holds a damaged key or certificate; {_REMEDY}") from None
    return credentials
