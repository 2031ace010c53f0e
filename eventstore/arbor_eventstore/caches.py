"""A file that holds what was worked out from the log, and that can always be deleted."""

import hashlib
import pickle
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import pydantic

from arbor_eventstore.files import atomic_writer


def save(file: Path, value: object, *packages: ModuleType) -> None:
    """`packages` are those that worked the value out. A failure, such as a full disk, only costs time later."""
    data = pickle.dumps(value)
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_writer(file, private=True, durable=False) as stream:
            stream.write(_header(data, packages))
            stream.write(data)


def load(file: Path, *packages: ModuleType) -> Any:
    """None if the file is missing, damaged, or written by other code.

    Unpickling is safe because the file is in a private home.
    """
    with suppress(Exception), file.open("rb", buffering=0) as stored:
        header = stored.read(len(_header(b"", packages)))
        data = stored.readall()
        if header == _header(data, packages):
            return pickle.loads(data)
    return None


def _header(data: bytes, packages: tuple[ModuleType, ...]) -> bytes:
    return code_digest(*packages) + zlib.crc32(data).to_bytes(4)


@cache
def code_digest(*packages: ModuleType) -> bytes:
    """A cache is valid only for the code that wrote it."""
    folders = [Path(package.__path__[0]) for package in packages]
    sources = sorted(file for folder in folders for pattern in ("*.py", "*.toml") for file in folder.rglob(pattern))
    return hashlib.sha256(b"".join([pydantic.VERSION.encode(), *map(Path.read_bytes, sources)])).digest()
