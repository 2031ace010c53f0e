"""Device locks, which every home and user on this host shares. Each is a folder, named after its device."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from arbor_eventstore.locks import try_acquire_folder

CPU = "cpu"
_DEFAULT_FOLDER = "/tmp/arbor-locks"  # not TMPDIR, which differs between users
_POLL_INTERVAL = 0.05


def folder() -> Path:
    return _make_folder(Path(os.environ.get("ARBOR_LOCKS") or _DEFAULT_FOLDER), 0o1777)


@asynccontextmanager
async def hold(devices: Iterable[str]) -> AsyncIterator[tuple[int, ...]]:
    """Waits for all the devices, and yields the locks' descriptors. A child that inherits them holds the locks too.

    All work needs the CPU, so its lock is always taken: exclusively if it is one of `devices`, and shared otherwise.
    """
    names = {device.partition("@")[0] for device in devices}  # in the log, a CPU is named cpu@HOST
    async with AsyncExitStack() as stack:
        descriptors = []
        for name in sorted(names - {CPU}):  # a fixed order prevents deadlock
            descriptors.append(await stack.enter_async_context(lock_folder(_lock_path(name))))
        # Without a turnstile, a stream of shared holders would starve an exclusive one.
        async with lock_folder(_lock_path("turnstile")):
            descriptors.append(await stack.enter_async_context(lock_folder(_lock_path(CPU), shared=CPU not in names)))
        yield tuple(descriptors)


@asynccontextmanager
async def lock_folder(path: Path, *, shared: bool = False) -> AsyncIterator[int]:
    """Locks any folder, and yields the lock's descriptor. It polls, so that the wait can be cancelled."""
    lock = try_acquire_folder(path, shared=shared)
    while lock is None:
        await asyncio.sleep(_POLL_INTERVAL)
        lock = try_acquire_folder(path, shared=shared)
    with lock:
        yield lock.descriptor


def is_free(device: str) -> bool:
    """The test is shared, so that two tests do not take each other for a holder."""
    lock = try_acquire_folder(_lock_path(device), shared=True)
    if lock:
        lock.release()
    return lock is not None


def _lock_path(name: str) -> Path:
    return _make_folder(folder() / name.replace("/", "-"), 0o755)  # older drivers name a MIG slice with slashes


def _make_folder(path: Path, mode: int) -> Path:
    with suppress(FileExistsError):
        path.mkdir(parents=True)
        path.chmod(mode)  # mkdir's mode is limited by the umask
    return path
