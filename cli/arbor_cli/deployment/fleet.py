"""A command's way to a deployment's log, by a member's credentials."""

from pathlib import Path

import nkeys  # type: ignore[import-untyped]

from arbor_cli.deployment import files
from arbor_cli.embedded.home import Home
from arbor_cli.errors import BadInput
from arbor_cli.way import Way
from arbor_eventstore.credentials import Credentials
from arbor_eventstore.wire import inbox, tls_context
from arbor_schemas.members import Role

_REMEDY = "use a file that this release's arbor enroll wrote"


class Fleet(Way):
    def __init__(self, home: Home, file: Path) -> None:
        self._file, self._credentials = file, load(file)
        super().__init__(home, ", ".join(self._credentials.servers))

    def credentials(self, role: Role | None) -> Credentials:
        member = self._credentials.identity.certificate
        if role not in (None, member.role):
            raise BadInput(
                f"{self._file} is for the {member.role} {member.name}, and this needs the role {role}; "
                f"make a file with arbor enroll {role} NAME -o FILE, and set ARBOR_CREDENTIALS to it"
            )
        return self._credentials

    def runs(self, campaign: str) -> bool:
        return True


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
