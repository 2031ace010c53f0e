"""A service's cache of what it has folded, so that a restart need not check every signature again."""

import hashlib
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import pydantic

import arbor_schemas
from arbor_schemas.protocol.fold import Ledger


class Snapshot(NamedTuple):
    sequence: int  # in the stream, of the last entry folded
    last: bytes  # that entry, by which to tell that the stream is still the same
    ledgers: dict[str, Ledger]
    ours: set[str]
    revoked: dict[str, int]
    forgotten: set[str]


def save(file: Path, snapshot: Snapshot) -> None:
    with suppress(OSError), NamedTemporaryFile(dir=file.parent) as draft:
        draft.write(_code())
        pickle.dump(snapshot, draft)
        draft.flush()
        file.unlink(missing_ok=True)
        file.hardlink_to(draft.name)


def load(file: Path) -> Snapshot | None:
    """The file lies in the service's private home. One that is torn, or from other code, is ignored."""
    with suppress(Exception), file.open("rb") as stored:
        if stored.read(len(_code())) == _code():
            return Snapshot(*pickle.load(stored))
    return None


@cache
def _code() -> bytes:
    sources = sorted(Path(arbor_schemas.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join([pydantic.VERSION.encode(), *map(Path.read_bytes, sources)])).digest()
