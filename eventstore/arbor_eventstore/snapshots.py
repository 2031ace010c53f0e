"""A service's cache of what it has folded, so that a restart need not check every signature again."""

import hashlib
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pydantic

import arbor_schemas
from arbor_eventstore.files import atomic_writer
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
    """A failure, such as a full disk, is ignored: the next start is only slower."""
    with suppress(OSError), atomic_writer(file, private=True, durable=False) as stream:
        stream.write(_code_digest())
        pickle.dump(snapshot, stream)


def load(file: Path) -> Snapshot | None:
    """None if the file is missing, damaged, or written by other code.

    Unpickling is safe because the file is in the service's private home.
    """
    with suppress(Exception), file.open("rb") as stored:
        if stored.read(len(_code_digest())) == _code_digest():
            return Snapshot(*pickle.load(stored))
    return None


@cache
def _code_digest() -> bytes:
    """A snapshot is valid only for the fold and the pydantic version that made it."""
    sources = sorted(Path(arbor_schemas.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join([pydantic.VERSION.encode(), *map(Path.read_bytes, sources)])).digest()
