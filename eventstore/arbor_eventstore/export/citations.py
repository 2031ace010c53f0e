"""Whether the members wrote their events on this history. It exposes an exporter who sealed another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from arbor_schemas.members import Certificate, verified
from arbor_schemas.protocol.fold import Ledger, parse
from arbor_schemas.protocol.rules.base import Void
from arbor_schemas.protocol.rules.work import SEATS
from arbor_schemas.protocol.signing import Entry, Envelope


class Citation(NamedTuple):
    position: int
    member: Certificate
    seen: int
    holds: bool


class Rewrite(NamedTuple):
    """The history first departs from the members' somewhere in these positions."""

    first: int
    last: int
    witnesses: list[str]


def rewrite(entries: Sequence[Entry], ledger: Ledger, root_key: str) -> Rewrite | None:
    """One member can cite anything, so it takes two, and no voter who has since cited the log that holds theirs.

    A rewrite voids all that is written on the true history, the last votes too, so a log with a result has none.
    """
    if not ledger.voids or (ledger.state and ledger.state.result):
        return None
    citations = list(_citations(entries, ledger, root_key))
    settled = max((c.seen for c in citations if c.holds and c.member.role in SEATS), default=0)
    disputes = [c for c in citations if not c.holds and c.position > settled]
    if len(witnesses := sorted({c.member.name for c in disputes})) < 2:
        return None
    last = min(max(settled + 1, min(c.seen, c.position)) for c in disputes)
    return Rewrite(1 + max((c.seen for c in citations if c.holds and c.seen < last), default=0), last, witnesses)


def _citations(entries: Sequence[Entry], ledger: Ledger, root_key: str) -> Iterator[Citation]:
    """Apart from the fold, which after a rewrite no longer admits anyone."""
    enrolled = defaultdict[str, set[Certificate]](set)
    for position, entry, envelope in _envelopes(entries, ledger.campaign):
        if (certificate := envelope.certificate) and certificate.issued_by(root_key):
            enrolled[certificate.name].add(certificate)
        for member in enrolled[envelope.author]:
            if member.key not in ledger.revoked and verified(member.key, entry.data, entry.signature):
                holds = 0 <= envelope.seen < position and ledger.hashes[envelope.seen] == envelope.seen_hash
                yield Citation(position, member, envelope.seen, holds)


def _envelopes(entries: Sequence[Entry], campaign: str) -> Iterator[tuple[int, Entry, Envelope]]:
    for position, entry in enumerate(entries, 1):
        try:
            envelope, _ = parse(entry)
        except Void:
            continue
        if envelope.campaign == campaign:
            yield position, entry, envelope
