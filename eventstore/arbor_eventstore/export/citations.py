"""Detects an exporter who rewrote the log and sealed the new version.

Each event cites the position and running hash of the log as its author last saw it. After a rewrite, the other
members' citations no longer match.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from arbor_schemas.members import Certificate, is_valid_signature
from arbor_schemas.protocol.fold import Ledger, parse
from arbor_schemas.protocol.rules.base import Void
from arbor_schemas.protocol.rules.work import SEATS
from arbor_schemas.protocol.signing import Entry, Envelope

_MIN_WITNESSES = 2  # one member alone can cite anything


class Citation(NamedTuple):
    position: int  # of the event that cites
    member: Certificate
    cited_position: int
    matches: bool  # whether the cited hash is this log's hash at that position


class Rewrite(NamedTuple):
    """The first rewritten event lies between the positions `first` and `last`."""

    first: int
    last: int
    witnesses: list[str]


def find_rewrite(entries: Sequence[Entry], ledger: Ledger, root_key: str) -> Rewrite | None:
    # A rewrite voids every later event, the final votes included, so a log with a result was not rewritten.
    if not ledger.voids or (ledger.state and ledger.state.result):
        return None
    citations = list(_citations(entries, ledger, root_key))
    matching = [citation for citation in citations if citation.matches]

    # The log is genuine up to the last position that the Orchestrator or the Critic cited correctly.
    by_voters = [citation for citation in matching if citation.member.role in SEATS]
    genuine_until = max((citation.cited_position for citation in by_voters), default=0)
    disputes = [citation for citation in citations if not citation.matches and citation.position > genuine_until]
    witnesses = sorted({dispute.member.name for dispute in disputes})
    if len(witnesses) < _MIN_WITNESSES:
        return None

    earliest_disputed = min(min(dispute.cited_position, dispute.position) for dispute in disputes)
    last = max(genuine_until + 1, earliest_disputed)
    confirmed = [citation.cited_position for citation in matching if citation.cited_position < last]
    return Rewrite(max(confirmed, default=0) + 1, last, witnesses)


def _citations(entries: Sequence[Entry], ledger: Ledger, root_key: str) -> Iterator[Citation]:
    """Checks the signatures itself, since after a rewrite the fold admits no more members."""
    enrolled = defaultdict[str, set[Certificate]](set)
    for position, entry, envelope in _envelopes(entries, ledger.campaign):
        certificate = envelope.certificate
        if certificate and certificate.issued_by(root_key):
            enrolled[certificate.name].add(certificate)
        for member in enrolled[envelope.author]:
            if member.key not in ledger.revoked and is_valid_signature(member.key, entry.data, entry.signature):
                matches = 0 <= envelope.seen < position and ledger.hashes[envelope.seen] == envelope.seen_hash
                yield Citation(position, member, envelope.seen, matches)


def _envelopes(entries: Sequence[Entry], campaign: str) -> Iterator[tuple[int, Entry, Envelope]]:
    for position, entry in enumerate(entries, 1):
        try:
            envelope, _ = parse(entry)
        except Void:
            continue
        if envelope.campaign == campaign:
            yield position, entry, envelope
