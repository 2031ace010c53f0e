"""The user's cache, in which a folder is either whole or absent."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path

from arbor_eventstore import locks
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


def _lock(folder: Path) -> locks.Lock:
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock_file = Path(f"{folder}.lock")
    if lock := locks.try_acquire(lock_file):
        return lock
    print_progress(f"Waiting for another process to fetch {folder.name}")
    return locks.acquire(lock_file)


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
