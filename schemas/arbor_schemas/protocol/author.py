"""A member of a deployment, who turns events into signed messages."""

import itertools
from typing import TYPE_CHECKING, NamedTuple

from arbor_schemas.members import Certificate, Role, public_key, sign
from arbor_schemas.model import Model
from arbor_schemas.protocol.signing import MAX_EVENT_BYTES, Envelope, subject

if TYPE_CHECKING:  # credentials need only `Identity`
    from arbor_schemas.events import Event
    from arbor_schemas.protocol.fold import Ledger


class Identity(Model):
    """A member's certificate and secret key, and the root key of its deployment."""

    root_key: str
    certificate: Certificate
    secret: str

    @classmethod
    def enroll(cls, root_secret: str, name: str, role: Role, secret: str) -> "Identity":
        certificate = Certificate.issue(root_secret, name, role, public_key(secret))
        return cls(root_key=public_key(root_secret), certificate=certificate, secret=secret)


class Message(NamedTuple):
    """A signed event, ready to publish."""

    subject: str
    data: bytes
    signature: str


class Author:
    """One process of a member. It numbers its events, so that the fold can detect a repeat."""

    def __init__(self, identity: Identity, process: str) -> None:
        self.identity = identity
        self.process = process
        self._serials = itertools.count(1)

    def write(self, ledger: "Ledger", event: "Event") -> Message:
        """Signs the event, citing the end of the ledger as the history that its author has seen."""
        certificate = self.identity.certificate
        is_known = ledger.members.get(certificate.name) == certificate
        kind = type(event).__name__
        envelope = Envelope(
            campaign=ledger.campaign,
            type=kind,
            author=certificate.name,
            process=self.process,
            serial=next(self._serials),
            seen=ledger.position,
            seen_hash=ledger.hashes[-1],
            certificate=None if is_known else certificate,
            body=event.stored_body(),
        )
        data = envelope.model_dump_json().encode()
        if len(data) > MAX_EVENT_BYTES:
            raise ValueError(f"{kind} takes {len(data)} bytes; an event holds at most {MAX_EVENT_BYTES}")
        return Message(subject(ledger.campaign, certificate.role, kind), data, sign(self.identity.secret, data))
