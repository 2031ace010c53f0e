"""Locks that every home and user on this host shares. The kernel frees them, whatever ends their holders."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

_FOLDER = "/tmp/arbor-locks"  # not TMPDIR, which differs between users
_POLL = 0.02


@asynccontextmanager
async def hold(names: Iterable[str]) -> AsyncIterator[tuple[int, ...]]:
    """Wait for all of them. A process that inherits the descriptors holds the locks until it exits."""
    folder = _shared(Path(os.environ.get("ARBOR_LOCKS") or _FOLDER), 0o1777)
    with ExitStack() as stack:
        descriptors = []
        for name in sorted(names):  # in one order, or two holders could wait for each other
            # A folder can be locked like a file, and needs no right to write in another user's.
            descriptors.append(os.open(_shared(folder / name, 0o755), os.O_RDONLY | os.O_DIRECTORY))
            stack.callback(os.close, descriptors[-1])
            while not _take(descriptors[-1]):
                await asyncio.sleep(_POLL)
        yield tuple(descriptors)


def _shared(folder: Path, mode: int) -> Path:
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(mode)  # whatever the umask
    return folder


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
