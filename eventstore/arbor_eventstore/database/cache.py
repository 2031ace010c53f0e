"""One DuckDB file with every view's rows. Its name says how much of the log it holds. It can be deleted.

A file that is being written is locked against readers. So an update goes to a copy, which then takes the file's place.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

import arbor_eventstore
import arbor_schemas
from arbor_eventstore import bookmarks, caches, locks
from arbor_eventstore.bookmarks import Bookmark
from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.database import tables
from arbor_eventstore.database.schema import DuckDB

_LOCK_FILE = "lock"


class Cache:
    def __init__(self, folder: Path) -> None:
        """The cache starts empty if its file is missing, torn or written by other code."""
        self.file: Path | None = None
        self.end = Bookmark()  # of what it holds
        self._folder = folder
        self._code = f"{duckdb.__version__}-{caches.code_digest(arbor_schemas, arbor_eventstore).hex()}"
        for file in folder.glob("*.duckdb"):
            name = re.fullmatch(rf"{re.escape(self._code)}-(\d+)-(\w*)-{file.stat().st_size}", file.stem)
            if name:  # DuckDB's checksums detect damage that leaves the size as it was
                self.file = file
                self.end = Bookmark(int(name[1]), name[2])

    async def refresh(self, connection: Connection, root_key: str) -> None:
        """Afterwards it holds all that was stored before this call. If it did already, the fold is not imported."""
        if not await bookmarks.is_in_log(connection, self.end):
            self.file = None  # of another stream, or of one that has been restored from a backup
            self.end = Bookmark()
        end = await bookmarks.end_of_log(connection)
        if end.sequence > self.end.sequence:
            from arbor_eventstore.database.catching_up import CatchUp

            with self.updating(end) as db:
                await CatchUp(db, self._folder, connection, self.end.sequence, end.sequence).run(root_key)

    @contextmanager
    def updating(self, end: Bookmark) -> Iterator[DuckDB]:
        """Yields the tables, to be brought up to `end`. Other files in the folder are deleted afterwards."""
        draft = self._folder / "draft"
        draft.unlink(missing_ok=True)
        try:
            if self.file:
                shutil.copyfile(self.file, draft)
            with tables.writing(draft) as db:
                yield db
            name = f"{self._code}-{end.sequence}-{end.digest}-{draft.stat().st_size}.duckdb"
            self.file = draft.replace(self._folder / name)
            self.end = end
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
