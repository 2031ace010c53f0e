"""A folder of parts, and the manifest that says which of them hold the log, and up to where. It can be deleted."""

import hashlib
import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pydantic

import arbor_eventstore
import arbor_schemas
from arbor_eventstore import locks
from arbor_eventstore.database import parts
from arbor_eventstore.database.parts import Part
from arbor_eventstore.files import write_atomically

_MANIFEST, _LOCK = "manifest", "lock"
_MOST_PARTS, _MERGED = 8, 5  # each part adds some milliseconds to every query


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder, self._code = folder, _code()
        self.sequence = 0  # in the stream, of the last entry that it holds
        self.mark = ""  # of that entry, by which to tell that the stream is still the same
        self.parts: list[Part] = []
        with suppress(OSError, ValueError, TypeError):  # torn, or from other code
            code, sequence, mark, listed = _checked((folder / _MANIFEST).read_text())
            found = [Part(*part) for part in listed]
            if code == self._code and all(parts.stamp(folder / part.name) == part.stamp for part in found):
                self.sequence, self.mark, self.parts = sequence, mark, found

    def clear(self) -> None:
        self.sequence, self.mark, self.parts = 0, "", []

    def new_file(self) -> Path:
        return self.folder / f"{secrets.token_hex(8)}.duckdb"

    def advance(self, sequence: int, mark: str, written: Mapping[Path, list[str]]) -> None:
        """Each file that was `written` has the whole of its campaigns, up to this entry."""
        for file, campaigns in written.items():
            self._add(file, campaigns)
        while len(self.parts) > _MOST_PARTS:
            smallest = sorted(self.parts, key=lambda part: part.stamp)[:_MERGED]
            parts.merge(file := self.new_file(), smallest)
            self._add(file, [name for part in smallest for name in part.campaigns])
        self.sequence, self.mark = sequence, mark
        self._save()

    def _add(self, file: Path, campaigns: list[str]) -> None:
        kept = (_without(part, set(campaigns)) for part in self.parts)
        self.parts = [part for part in (*kept, Part(file.name, parts.stamp(file), campaigns, [])) if part.campaigns]

    def _save(self) -> None:
        text = json.dumps([self._code, self.sequence, self.mark, self.parts])
        write_atomically(self.folder / _MANIFEST, _digest(text) + text, durable=False)
        for file in self.folder.iterdir():
            if file.is_file() and file.name not in (_MANIFEST, _LOCK, *(part.name for part in self.parts)):
                file.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[Cache]:
    """Held to refresh the cache and to open its parts, but not for the query."""
    with locks.acquire(folder / _LOCK):
        try:
            yield Cache(folder)
        except duckdb.Error as error:
            raise damaged(folder, error) from None


def damaged(folder: Path, error: Exception) -> OSError:
    """Drops the manifest, so that the next query starts afresh."""
    (folder / _MANIFEST).unlink(missing_ok=True)
    return OSError(f"the cache in {folder} was damaged, and has been dropped; run the command again\n{error}")


def _without(part: Part, taken: set[str]) -> Part:
    campaigns = [name for name in part.campaigns if name not in taken]
    return part._replace(campaigns=campaigns, stale=[*part.stale, *taken.intersection(part.campaigns)])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest() + "\n"


def _checked(manifest: str) -> Any:
    text = manifest.partition("\n")[2]
    return json.loads(text) if manifest == _digest(text) + text else None


def _code() -> str:
    folders = (Path(package.__path__[0]) for package in (arbor_schemas, arbor_eventstore))
    sources = sorted(file for folder in folders for kind in ("*.py", "*.toml") for file in folder.rglob(kind))
    versions = f"{duckdb.__version__} {pydantic.VERSION}".encode()
    return hashlib.sha256(b"".join([versions, *map(Path.read_bytes, sources)])).hexdigest()
