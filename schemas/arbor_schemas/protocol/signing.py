"""The signed form in which events are stored."""

import hashlib
from dataclasses import dataclass
from typing import Any

from arbor_schemas.members import Certificate
from arbor_schemas.model import Model

SUBJECT = "arbor.log"
MAX_EVENT_BYTES = 256 * 1024  # a payload near NATS's 1 MiB closes the connection for good


class Envelope(Model):
    """An event with its author and its place in history. The stored bytes are this model, as JSON."""

    campaign: str
    type: str
    author: str
    process: str  # one run of a service; it holds the claims
    serial: int  # rises with each event of that process, so a repeat shows
    seen: int  # position of the last entry that the author had read
    seen_hash: str  # the running hash at that position
    certificate: Certificate | None = None  # in a member's first event
    body: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Entry:
    """One message as the broker stored it. Nothing about it has been checked yet."""

    subject: str
    data: bytes
    signature: str
    time: float  # by the broker's clock, the only one that all hosts share

    @property
    def campaign(self) -> str:
        return self.subject.removeprefix(SUBJECT + ".").partition(".")[0]

    def running_hash(self, previous: str) -> str:
        """The running hash after this entry."""
        head = f"{previous}\n{self.subject}\n{self.time:.6f}\n{len(self.signature)}:{self.signature}\n"
        return hashlib.sha256(head.encode(errors="replace") + self.data).hexdigest()


def subject(campaign: str, role: str, kind: str) -> str:
    return f"{SUBJECT}.{campaign}.{role}.{kind}"
