"""Measures and deletes files and folders. No symbolic link is followed."""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

DELETED = ".deleted-"  # starts the name of a folder that is being deleted
_BLOCK_BYTES = 512


def usage(path: Path) -> int:
    """The bytes that deleting it would free. A file with a hard link elsewhere frees none."""
    found = list(_statuses(path))
    links = Counter((status.st_dev, status.st_ino) for status in found)
    blocks = {}
    for status in found:
        inode = status.st_dev, status.st_ino
        if stat.S_ISDIR(status.st_mode) or links[inode] >= status.st_nlink:
            blocks[inode] = status.st_blocks
    return _BLOCK_BYTES * sum(blocks.values())


def delete(path: Path) -> None:
    if not _is_folder(path):
        path.unlink(missing_ok=True)
        return
    if not path.name.startswith(DELETED):  # renamed first, so that half a build is never taken for a whole one
        path = path.rename(path.with_name(f"{DELETED}{os.urandom(4).hex()}"))
    for folder in filter(_is_folder, _walk(path)):
        with suppress(PermissionError):  # another user's; `rmtree` reports it if it matters
            folder.chmod(0o700)  # some build tools leave read-only folders
    shutil.rmtree(path)


def _statuses(path: Path) -> Iterator[os.stat_result]:
    for entry in _walk(path):
        with suppress(OSError):  # a running build's temporary file
            yield entry.lstat()


def _walk(path: Path) -> Iterator[Path]:
    """Each folder comes before it is opened."""
    yield path
    if _is_folder(path):
        for parent, folders, files in os.walk(path):
            yield from (Path(parent, name) for name in folders + files)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
