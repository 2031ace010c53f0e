"""Where a home keeps its store, the spare, and what was found damaged; and what a failing disk does to them."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from arbor_eventstore.broker.supervisor import STORE_FOLDER

_MANIFEST = "manifest"


class Places(NamedTuple):
    broker: Path

    @property
    def store(self) -> Path:
        return self.broker / STORE_FOLDER

    @property
    def spare(self) -> Path:
        return self.broker.with_name("spare")

    @property
    def incidents(self) -> Path:
        return self.broker.with_name("damaged")

    @property
    def manifests(self) -> tuple[Path, Path]:
        return self.spare / _MANIFEST, self.broker / _MANIFEST


def read(file: Path) -> bytes:
    """Empty if the file is gone, or the disk cannot read it."""
    try:
        return file.read_bytes()
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EIO):
            raise
        return b""


@contextmanager
def unless_disk_is_full() -> Iterator[None]:
    """Commands can still read then, and the spare catches up when there is room."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
