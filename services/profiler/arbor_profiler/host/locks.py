"""Locks that every home and user on this host shares. The kernel frees them, whatever ends their holders."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

CPU = "cpu"
_FOLDER = "/tmp/arbor-locks"  # not TMPDIR, which differs between users
_POLL = 0.05


def folder() -> Path:
    return _shared(Path(os.environ.get("ARBOR_LOCKS") or _FOLDER), 0o1777)


@asynccontextmanager
async def hold(devices: Iterable[str]) -> AsyncIterator[tuple[int, ...]]:
    """Wait for all of them. A process that inherits the descriptors holds the locks until it exits.

    Any work needs the processor, so it shares that with all but a holder that has it as its device.
    """
    names = {device.partition("@")[0] for device in devices}  # others know the processor as cpu@HOST
    async with AsyncExitStack() as stack:
        # In one order, or two holders could wait for each other.
        held = [await stack.enter_async_context(on(_device(name))) for name in sorted(names - {CPU})]
        async with on(_device("turnstile")):  # or those who share it would keep out for ever one who cannot
            mode = fcntl.LOCK_EX if CPU in names else fcntl.LOCK_SH
            held.append(await stack.enter_async_context(on(_device(CPU), mode)))
        yield tuple(held)


async def first_free(groups: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """The group to wait for, once there is no choice or one is free."""
    while len(groups) > 1:
        if free := next((group for group in groups if all(map(_free, group))), None):
            return free
        await asyncio.sleep(_POLL)
    return groups[0]


@asynccontextmanager
async def on(place: Path, mode: int = fcntl.LOCK_EX) -> AsyncIterator[int]:
    """A folder can be locked like a file, and needs no right to write in another user's."""
    descriptor = os.open(place, os.O_RDONLY | os.O_DIRECTORY)
    try:
        while not _take(descriptor, mode):
            await asyncio.sleep(_POLL)
        yield descriptor
    finally:
        os.close(descriptor)


def _free(device: str) -> bool:
    descriptor = os.open(_device(device), os.O_RDONLY | os.O_DIRECTORY)
    try:
        return _take(descriptor, fcntl.LOCK_EX)
    finally:
        os.close(descriptor)


def _device(name: str) -> Path:
    return _shared(folder() / name, 0o755)


def _shared(place: Path, mode: int) -> Path:
    with suppress(FileExistsError):
        place.mkdir(parents=True)
        place.chmod(mode)  # whatever the umask
    return place


def _take(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
