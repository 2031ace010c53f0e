"""The user's cache of downloads. Each folder in it is either complete or absent."""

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


def ensure(folder: Path, file: str, build: Callable[[Path], None]) -> Path:
    """Returns `folder / file`. If that is missing, `build` fills a staging folder, which then becomes `folder`.

    Only one process at a time builds a folder.
    """
    path = folder / file
    try:
        if not path.is_file():
            with _lock(folder):
                if not path.is_file():  # another process may have built it meanwhile
                    _rebuild(folder, build)
    except OSError as error:
        raise Failed(f"Cannot write {folder}: {error}. Make room there, or set XDG_CACHE_HOME.") from error
    return path


def _lock(folder: Path) -> locks.Lock:
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock_file = Path(f"{folder}.lock")
    if lock := locks.try_acquire(lock_file):
        return lock
    print_progress(f"Waiting for another process to fetch {folder.name}")
    return locks.acquire(lock_file)


def _rebuild(folder: Path, build: Callable[[Path], None]) -> None:
    staging = Path(f"{folder}.draft")
    try:
        make_empty_folder(staging)  # a killed process may have left one
        build(staging)
        shutil.rmtree(folder, ignore_errors=True)
        staging.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def make_empty_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
