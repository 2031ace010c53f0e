"""The prompts of one load, in a file from which several processes take them in order."""

import fcntl
import os
import pickle
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from arbor_profiler.load.prompts import Prompt

_HEADER = struct.Struct("QQQ")  # the next prompt's number, its offset, and the offset after the last whole prompt
_LENGTH = struct.Struct("Q")


class PromptQueue:
    """One process appends, and others take. Taking never waits for the one that appends, however busy that is."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    @classmethod
    def create(cls, file: BinaryIO) -> "PromptQueue":
        file.write(_HEADER.pack(0, _HEADER.size, _HEADER.size))
        file.flush()
        return cls(file)

    def append(self, prompts: Iterable[Prompt]) -> None:
        for prompt in prompts:
            record = pickle.dumps(prompt)
            self.file.write(_LENGTH.pack(len(record)) + record)
        self.file.flush()
        with self._locked() as (number, offset, _):
            self._write_header(number, offset, self.file.tell())

    def take(self, may_send: Callable[[int, Prompt], bool]) -> tuple[int, Prompt] | None:
        """The next prompt and its number. None if there is none, or `may_send` refuses it."""
        with self._locked() as (number, offset, end):
            if offset == end:
                return None
            [length] = _LENGTH.unpack(self._read(_LENGTH.size, offset))
            offset += _LENGTH.size
            prompt = pickle.loads(self._read(length, offset))
            if not may_send(number, prompt):
                return None
            self._write_header(number + 1, offset + length, end)
            return number, prompt

    @contextmanager
    def _locked(self) -> Iterator[tuple[int, ...]]:
        fcntl.lockf(self.file, fcntl.LOCK_EX)  # unlike flock, this tells apart processes that share a descriptor
        try:
            yield _HEADER.unpack(self._read(_HEADER.size, 0))
        finally:
            fcntl.lockf(self.file, fcntl.LOCK_UN)

    def _read(self, size: int, offset: int) -> bytes:
        return os.pread(self.file.fileno(), size, offset)

    def _write_header(self, number: int, offset: int, end: int) -> None:
        os.pwrite(self.file.fileno(), _HEADER.pack(number, offset, end), 0)
