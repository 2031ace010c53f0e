"""Files that a killed command cannot remove itself: compilers' locks, shared memory and sockets.

PyTorch's extension builder and AITER lock by creating a file, and keep it open until they remove it. Others wait for it
to vanish, for ever if its holder was killed. So a lock is known to be the command's by being seen open in one of its
processes. FlashInfer and Hugging Face use flock(2), which the kernel releases.
"""

import fcntl
import os
import re
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_LOCK = re.compile(r"lock(_\w+)?")
_SHARED_MEMORY = re.compile(r"/dev/shm/(psm_|nccl-|vllm_|sgl)[^/]*")
_CLOCK_SLACK = 2  # seconds; file systems keep coarse times


class _File(NamedTuple):
    folder: int  # a descriptor, since a sandbox's paths mean nothing outside it
    inode: int
    lock_time: int | None  # a lock's time of creation: its inode may be reused for somebody else's


class Leftovers:
    def __init__(self) -> None:
        self._started = time.time() - _CLOCK_SLACK
        self._files: dict[Path, _File] = {}

    def note_open_files(self) -> None:
        """Of this process's descendants."""
        for process in psutil.Process().children(recursive=True):
            with suppress(OSError):
                for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                    with suppress(OSError):
                        self._note_open_file(process.pid, descriptor)

    def note_sockets(self) -> None:
        """Engines' processes talk through sockets in the temporary folder. A sandbox's vanish with it."""
        for process in psutil.Process().children(recursive=True):
            with suppress(OSError, psutil.Error):
                if Path(f"/proc/{process.pid}/ns/mnt").readlink() != Path("/proc/self/ns/mnt").readlink():
                    continue
                for path in {Path(str(each.laddr)) for each in process.net_connections("unix")}:
                    if path.is_absolute() and path.is_socket():
                        self._note(process.pid, path, path.lstat(), is_lock=False)

    def remove(self) -> list[Path]:
        """Call once all the command's processes have ended. Returns the locks that were removed."""
        locks = []
        for path, file in self._files.items():
            with suppress(OSError):
                _remove(path.name, file)
                if file.lock_time is not None:
                    locks.append(path)
        return locks

    def _note_open_file(self, pid: int, descriptor: Path) -> None:
        path = descriptor.readlink()
        if _SHARED_MEMORY.fullmatch(str(path)):
            self._note(pid, path, descriptor.stat(), is_lock=False)
        elif _LOCK.fullmatch(path.name):
            status = descriptor.stat()
            is_writable = descriptor.lstat().st_mode & stat.S_IWUSR
            is_reading_owner = status.st_size > 0 and not is_writable  # as AITER's waiters do
            if stat.S_ISREG(status.st_mode) and not is_reading_owner:
                self._note(pid, path, status, is_lock=True)

    def _note(self, pid: int, path: Path, status: os.stat_result, is_lock: bool) -> None:
        if status.st_uid != os.getuid() or status.st_mtime < self._started:
            return
        folder = os.open(f"/proc/{pid}/root{path.parent}", os.O_RDONLY | os.O_DIRECTORY)
        if earlier := self._files.get(path):
            os.close(earlier.folder)
        self._files[path] = _File(folder, status.st_ino, status.st_mtime_ns if is_lock else None)


def _remove(name: str, file: _File) -> None:
    """Raises `OSError` if the file is gone, has been replaced, or is locked by a live process."""
    status = os.stat(name, dir_fd=file.folder, follow_symlinks=False)
    if status.st_ino != file.inode or file.lock_time not in (None, status.st_mtime_ns):
        raise FileExistsError(name)
    if file.lock_time is None:
        os.unlink(name, dir_fd=file.folder)
        return
    with os.fdopen(os.open(name, os.O_RDONLY, dir_fd=file.folder)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.lockf(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        os.unlink(name, dir_fd=file.folder)
