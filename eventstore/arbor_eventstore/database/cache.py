"""A folder of parts, and a manifest that lists them and says how much of the log they hold. It can be deleted."""

import hashlib
import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import pydantic

import arbor_eventstore
import arbor_schemas
from arbor_eventstore import locks
from arbor_eventstore.database import parts
from arbor_eventstore.database.parts import Part
from arbor_eventstore.files import write_atomically

_MANIFEST_FILE = "manifest"  # a line with a checksum, and then JSON
_LOCK_FILE = "lock"
_MAX_PARTS = 8  # each part adds some milliseconds to every query
_PARTS_PER_MERGE = 5


class Cache:
    def __init__(self, folder: Path) -> None:
        """The cache starts empty if its manifest is missing, damaged or out of date."""
        self.folder = folder
        self.sequence = 0  # the stream sequence of the last entry in the cache
        self.last_entry_digest = ""  # that entry's digest, to detect a stream that was replaced
        self.parts: list[Part] = []
        self._code_digest = _code_digest()
        with suppress(OSError, ValueError, TypeError):
            self._load_manifest()

    def clear(self) -> None:
        self.sequence = 0
        self.last_entry_digest = ""
        self.parts = []

    def new_file(self) -> Path:
        return self.folder / f"{secrets.token_hex(8)}.duckdb"

    def advance(self, sequence: int, mark: str, written: Mapping[Path, list[str]]) -> None:
        """Adds new parts. `written` maps each file to its campaigns, whose rows it holds in full up to `sequence`."""
        for file, campaigns in written.items():
            self._add_part(file, campaigns)
        while len(self.parts) > _MAX_PARTS:
            self._merge_smallest_parts()
        self.sequence = sequence
        self.last_entry_digest = mark
        self._save_manifest()
        self._delete_unlisted_files()

    def _add_part(self, file: Path, campaigns: list[str]) -> None:
        updated = [_supersede(part, set(campaigns)) for part in self.parts]
        updated.append(Part(file.name, parts.size_and_mtime(file), campaigns, superseded=[]))
        self.parts = [part for part in updated if part.campaigns]

    def _merge_smallest_parts(self) -> None:
        smallest = sorted(self.parts, key=lambda part: part.size_and_mtime)[:_PARTS_PER_MERGE]
        file = self.new_file()
        parts.merge(file, smallest)
        self._add_part(file, [campaign for part in smallest for campaign in part.campaigns])

    def _load_manifest(self) -> None:
        checksum, _, text = (self.folder / _MANIFEST_FILE).read_text().partition("\n")
        if checksum != _checksum(text):
            return
        code_digest, sequence, mark, part_fields = json.loads(text)
        if code_digest != self._code_digest:
            return
        listed = [Part(*fields) for fields in part_fields]
        if all(parts.size_and_mtime(self.folder / part.name) == part.size_and_mtime for part in listed):
            self.sequence = sequence
            self.last_entry_digest = mark
            self.parts = listed

    def _save_manifest(self) -> None:
        text = json.dumps([self._code_digest, self.sequence, self.last_entry_digest, self.parts])
        write_atomically(self.folder / _MANIFEST_FILE, f"{_checksum(text)}\n{text}", durable=False)

    def _delete_unlisted_files(self) -> None:
        listed = {_MANIFEST_FILE, _LOCK_FILE, *(part.name for part in self.parts)}
        for file in self.folder.iterdir():
            if file.is_file() and file.name not in listed:
                file.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[Cache]:
    """Hold this while refreshing the cache and opening its parts. The query itself needs no lock."""
    with locks.acquire(folder / _LOCK_FILE):
        try:
            yield Cache(folder)
        except duckdb.Error as error:
            raise discard_damaged(folder, error) from None


def discard_damaged(folder: Path, error: Exception) -> OSError:
    """Deletes the manifest, so that the next query rebuilds the cache. Returns the error to raise."""
    (folder / _MANIFEST_FILE).unlink(missing_ok=True)
    return OSError(f"the cache in {folder} was damaged, and has been dropped; run the command again\n{error}")


def _supersede(part: Part, campaigns: set[str]) -> Part:
    current = [name for name in part.campaigns if name not in campaigns]
    superseded = [name for name in part.campaigns if name in campaigns]
    return part._replace(campaigns=current, superseded=part.superseded + superseded)


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _code_digest() -> str:
    """A cache is valid only for the code and the library versions that wrote it."""
    digest = hashlib.sha256(f"{duckdb.__version__} {pydantic.VERSION}".encode())
    for package in (arbor_schemas, arbor_eventstore):
        folder = Path(package.__path__[0])
        for file in sorted([*folder.rglob("*.py"), *folder.rglob("*.toml")]):
            digest.update(file.read_bytes())
    return digest.hexdigest()
