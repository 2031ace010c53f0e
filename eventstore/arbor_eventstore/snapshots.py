"""A service's cache of what it has folded, so that a restart need not check every signature again."""

from pathlib import Path
from typing import NamedTuple

import arbor_schemas
from arbor_eventstore import caches
from arbor_schemas.protocol.fold import Ledger


class Snapshot(NamedTuple):
    sequence: int  # in the stream, of the last entry folded
    last_entry: bytes  # that entry, to detect a stream that was replaced
    ledgers: dict[str, Ledger]
    own_campaigns: set[str]
    revoked: dict[str, int]
    forgotten: set[str]
    missed: dict[str, int]


def save(file: Path, snapshot: Snapshot) -> None:
    caches.save(file, tuple(snapshot), arbor_schemas)


def load(file: Path) -> Snapshot | None:
    """A snapshot is valid only for the fold that made it."""
    fields = caches.load(file, arbor_schemas)
    return Snapshot(*fields) if fields else None
