"""Reads and checks the credentials file of a deployment's member."""

from pathlib import Path

import nkeys  # type: ignore[import-untyped]

from arbor_cli.deployment import files
from arbor_eventstore.broker.credentials import Credentials, inbox, tls_context
from arbor_schemas.errors import BadInput

_REMEDY = "use a file that this release's arbor enroll wrote"


def load(file: Path) -> Credentials:
    credentials = files.read(file, Credentials, _REMEDY)
    if not (credentials.tls and credentials.jwt and credentials.seed):
        raise BadInput(f"{file} lacks tls, jwt or seed; {_REMEDY}")
    try:  # so that damage shows here, with the file's name, and not on connecting
        tls_context(credentials.tls)
        inbox(credentials.seed)
    except (OSError, ValueError, nkeys.NkeysError):
        raise BadInput(f"{file} holds a damaged key or certificate; {_REMEDY}") from None
    return credentials
