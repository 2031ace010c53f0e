"""File locks. The kernel drops one when its holder dies, so none is ever stale."""

import fcntl
from pathlib import Path
from typing import BinaryIO


def take(path: Path, mode: int = fcntl.LOCK_EX) -> BinaryIO:
    """Held until the file is closed."""
    file = path.open("ab")
    try:
        fcntl.flock(file, mode)
    except BaseException:
        file.close()
        raise
    return file


def attempt(path: Path, mode: int = fcntl.LOCK_EX) -> BinaryIO | None:
    try:
        return take(path, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return None


def free(path: Path, mode: int = fcntl.LOCK_EX) -> bool:
    if file := attempt(path, mode):
        file.close()
    return file is not None
