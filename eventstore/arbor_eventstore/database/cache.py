"""One DuckDB file with every view's rows. Its name says how much of the log it holds. It can be deleted.

A file that is being written is locked against readers. So an update goes to a copy, which then takes the file's place.
"""

import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pydantic

import arbor_eventstore
import arbor_schemas
from arbor_eventstore import locks
from arbor_eventstore.broker.connection import Connection, Json
from arbor_eventstore.broker.streams import LOG
from arbor_eventstore.database import tables
from arbor_eventstore.database.schema import DuckDB
from arbor_schemas.protocol.signing import SUBJECT

_LOCK_FILE = "lock"


class Cache:
    def __init__(self, folder: Path) -> None:
        """The cache starts empty if its file is missing, torn or written by other code."""
        self.file: Path | None = None
        self.sequence = 0  # in the stream, of the last entry in the cache
        self._last_entry = ""  # that entry's digest, to detect a stream that was replaced
        self._folder = folder
        self._code = _code_digest()
        for file in folder.glob("*.duckdb"):
            name = re.fullmatch(rf"{self._code}-(\d+)-(\w*)-{file.stat().st_size}", file.stem)
            if name:  # DuckDB's checksums detect damage that leaves the size as it was
                self.file = file
                self.sequence = int(name[1])
                self._last_entry = name[2]

    async def refresh(self, connection: Connection, root_key: str) -> None:
        """Afterwards it holds all that was stored before this call. If it did already, the fold is not imported."""
        if self.sequence and _digest(await connection.message(LOG, seq=self.sequence)) != self._last_entry:
            self.file = None  # of another stream, or of one that has been restored from a backup
            self.sequence = 0
        last = await connection.message(LOG, last_by_subj=f"{SUBJECT}.*.>")
        if last and last["seq"] > self.sequence:
            from arbor_eventstore.database.catching_up import CatchUp

            with self.updating(last["seq"], _digest(last)) as db:
                await CatchUp(db, self._folder, connection, self.sequence, last["seq"]).run(root_key)

    @contextmanager
    def updating(self, sequence: int, last_entry: str) -> Iterator[DuckDB]:
        """Yields the tables, to be brought up to `sequence`. Other files in the folder are deleted afterwards."""
        draft = self._folder / "draft"
        draft.unlink(missing_ok=True)
        try:
            if self.file:
                shutil.copyfile(self.file, draft)
            with tables.writing(draft) as db:
                yield db
            name = f"{self._code}-{sequence}-{last_entry}-{draft.stat().st_size}.duckdb"
            self.file = draft.replace(self._folder / name)
            self.sequence = sequence
            self._last_entry = last_entry
        finally:
            _delete_files(self._folder, but=self.file)


@contextmanager
def locked(folder: Path) -> Iterator[Cache]:
    """Hold this while refreshing the cache and opening its file. The query itself needs no lock."""
    with locks.acquire(folder / _LOCK_FILE):
        try:
            yield Cache(folder)
        except duckdb.Error as error:
            raise discard_damaged(folder, error) from None


def discard_damaged(folder: Path, error: Exception) -> OSError:
    """Deletes the file, so that the next query rebuilds it. Returns the error to raise."""
    for file in folder.glob("*.duckdb"):
        file.unlink(missing_ok=True)
    return OSError(f"the cache in {folder} was damaged, and has been dropped; run the command again\n{error}")


def _delete_files(folder: Path, but: Path | None) -> None:
    for file in folder.iterdir():
        if file.is_file() and file not in (but, folder / _LOCK_FILE):
            file.unlink(missing_ok=True)


def _digest(message: Json | None) -> str:
    fields = [(message or {}).get(name) for name in ("subject", "time", "data")]
    return hashlib.sha256(ascii(fields).encode()).hexdigest()[:32]


def _code_digest() -> str:
    """A cache is valid only for the code and the library versions that wrote it."""
    digest = hashlib.sha256(f"{duckdb.__version__} {pydantic.VERSION}".encode())
    for package in (arbor_schemas, arbor_eventstore):
        folder = Path(package.__path__[0])
        for file in sorted([*folder.rglob("*.py"), *folder.rglob("*.toml")]):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:32]
