"""The user's cache, in which a folder is either whole or absent."""

import shutil
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from arbor_schemas.errors import Failed


def root() -> Path:
    return user_cache_path("arbor")


def print_progress(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def ensure(folder: Path, file: str, fill: Callable[[Path], None]) -> Path:
    """`folder / file`. If that is missing, `fill` writes a draft of the folder, in one process at a time."""
    try:
        if not (folder / file).is_file():
            with _lock(folder):
                if not (folder / file).is_file():
                    _replace(folder, fill)
    except OSError as error:
        raise Failed(f"Cannot write {folder}: {error}. Make room there, or set XDG_CACHE_HOME.") from error
    return folder / file


def _lock(folder: Path) -> AbstractContextManager[object]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{folder}.lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        print_progress(f"Waiting for another process to fetch {folder.name}")
        return lock.acquire()


def _replace(folder: Path, fill: Callable[[Path], None]) -> None:
    draft = Path(f"{folder}.draft")
    try:
        empty(draft)  # a killed process may have left one
        fill(draft)
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
