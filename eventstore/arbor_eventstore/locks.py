"""Locks between processes, by flock(2). The kernel releases a lock when its holder dies, so none is ever stale."""

import fcntl
import os
from pathlib import Path
from typing import Self


class Lock:
    """A lock that is held. A child process that inherits `descriptor` holds it too, until that child exits."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def release(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)  # LOCK_UN would take the lock from the children too
            self.descriptor = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def acquire(file: Path, *, shared: bool = False) -> Lock:
    """Waits for the lock. The file is created if it is missing."""
    return _flock(_open_file(file), shared, wait=True)


def try_acquire(file: Path, *, shared: bool = False) -> Lock | None:
    """Like `acquire`, but returns None instead of waiting."""
    return _try_flock(_open_file(file), shared)


def try_acquire_folder(folder: Path, *, shared: bool = False) -> Lock | None:
    """Locking a folder needs no permission to write, so different users can lock the same one."""
    return _try_flock(os.open(folder, os.O_RDONLY | os.O_DIRECTORY), shared)


def is_free(file: Path, *, shared: bool = False) -> bool:
    """Whether the lock could be acquired now. The test itself holds the lock for an instant."""
    lock = try_acquire(file, shared=shared)
    if lock:
        lock.release()
    return lock is not None


def _open_file(file: Path) -> int:
    return os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)


def _try_flock(descriptor: int, shared: bool) -> Lock | None:
    try:
        return _flock(descriptor, shared, wait=False)
    except BlockingIOError:
        return None


def _flock(descriptor: int, shared: bool, wait: bool) -> Lock:
    operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(descriptor, operation if wait else operation | fcntl.LOCK_NB)
    except BaseException:
        os.close(descriptor)
        raise
    return Lock(descriptor)
