"""Atomic writes: a reader sees the old file or the whole new one, even if the writer is killed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_writer(path: Path, *, private: bool = False, durable: bool = True) -> Iterator[BinaryIO]:
    """Yields a temporary file, which replaces `path` if the block ends without an error.

    A `private` file has mode 0600 from its first byte. Any other keeps the mode of the file that it replaces.
    A `durable` file is flushed to the disk before the rename; a cache does not need that.
    """
    temporary = path.with_name(f".arbor-{os.urandom(4).hex()}")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if not private:
                with suppress(FileNotFoundError):
                    temporary.chmod(path.stat().st_mode)
            yield file
            if durable:
                file.flush()
                os.fsync(descriptor)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes, *, private: bool = False, durable: bool = True) -> None:
    """Text is written as UTF-8."""
    with atomic_writer(path, private=private, durable=durable) as file:
        file.write(content.encode() if isinstance(content, str) else content)
