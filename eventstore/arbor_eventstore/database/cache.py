"""One DuckDB file with every view's rows, and a mark of how much of the log they hold. It can be deleted.

A file that is being written is locked against readers. So an update goes to a copy, which then takes the file's place.
"""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import pydantic

import arbor_eventstore
import arbor_schemas
from arbor_eventstore import locks
from arbor_eventstore.broker.connection import Connection, Json
from arbor_eventstore.broker.streams import LOG
from arbor_eventstore.database import schema, tables
from arbor_eventstore.database.schema import DuckDB
from arbor_schemas.protocol.signing import SUBJECT

_LOCK_FILE = "lock"


class Cache:
    def __init__(self, folder: Path) -> None:
        """The cache starts empty if its file is missing, torn or written by other code."""
        self.file = folder / f"{_code_digest()}.duckdb"
        self.sequence = 0  # in the stream, of the last entry in the cache
        self._last_entry = ""  # that entry's digest, to detect a stream that was replaced
        with suppress(duckdb.Error, OSError):
            self._read_mark()

    async def refresh(self, connection: Connection, root_key: str) -> None:
        """Afterwards it holds all that was stored before this call. If it did already, the fold is not imported."""
        if self.sequence and _digest(await connection.message(LOG, seq=self.sequence)) != self._last_entry:
            self.sequence = 0  # of another stream, or of one that has been restored from a backup
        last = await connection.message(LOG, last_by_subj=f"{SUBJECT}.*.>")
        if last and last["seq"] > self.sequence:
            from arbor_eventstore.database.catching_up import CatchUp

            with self.updating(last["seq"], _digest(last)) as db:
                await CatchUp(db, self.file.parent, connection, self.sequence, last["seq"]).run(root_key)

    @contextmanager
    def updating(self, sequence: int, last_entry: str) -> Iterator[DuckDB]:
        """Yields the tables, to be brought up to `sequence`. Other files in the folder are deleted afterwards."""
        draft = self.file.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        try:
            if self.sequence:
                shutil.copyfile(self.file, draft)
            with tables.writing(draft) as db:
                yield db
                db.execute("CREATE OR REPLACE TABLE mark AS SELECT ?::BIGINT, ?::VARCHAR", [sequence, last_entry])
            draft.replace(self.file)
        finally:
            self._delete_other_files()
        self.sequence = sequence
        self._last_entry = last_entry

    def _read_mark(self) -> None:
        with schema.connect() as db:
            sizes = "SELECT total_blocks * block_size FROM pragma_database_size() WHERE database_name = 'cache'"
            db.execute(f"ATTACH {schema.sql_string(self.file)} AS cache (READ_ONLY)")
            [(size,)] = db.execute(sizes).fetchall()
            if self.file.stat().st_size >= size:  # DuckDB's checksums detect other damage
                [(self.sequence, self._last_entry)] = db.execute("FROM cache.mark").fetchall()

    def _delete_other_files(self) -> None:
        for file in self.file.parent.iterdir():
            if file.is_file() and file.name not in (self.file.name, _LOCK_FILE):
                file.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[Cache]:
    """Hold this while refreshing the cache and opening its file. The query itself needs no lock."""
    with locks.acquire(folder / _LOCK_FILE):
        cache = Cache(folder)
        try:
            yield cache
        except duckdb.Error as error:
            raise discard_damaged(cache.file, error) from None


def discard_damaged(file: Path, error: Exception) -> OSError:
    """Deletes the file, so that the next query rebuilds it. Returns the error to raise."""
    file.unlink(missing_ok=True)
    return OSError(f"the cache in {file.parent} was damaged, and has been dropped; run the command again\n{error}")


def _digest(message: Json | None) -> str:
    fields = [(message or {}).get(name) for name in ("subject", "time", "data")]
    return hashlib.sha256(ascii(fields).encode()).hexdigest()


def _code_digest() -> str:
    """A cache is valid only for the code and the library versions that wrote it."""
    digest = hashlib.sha256(f"{duckdb.__version__} {pydantic.VERSION}".encode())
    for package in (arbor_schemas, arbor_eventstore):
        folder = Path(package.__path__[0])
        for file in sorted([*folder.rglob("*.py"), *folder.rglob("*.toml")]):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:32]
