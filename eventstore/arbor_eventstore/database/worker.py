"""A process that folds some of the campaigns while the log is still being read. Threads would share one core."""

import asyncio
import gc
import os
import pickle
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from pathlib import Path

from arbor_eventstore.database import tables
from arbor_eventstore.database.replay import Replays
from arbor_eventstore.processes import PYTHON
from arbor_schemas.protocol.signing import Entry

_BATCH_SIZE = 200  # entries


class Worker:
    """The parent's handle on the process. It sends pickles: an empty `Replays`, then batches of entries, then None."""

    def __init__(self, file: Path, process: Process) -> None:
        self.file = file
        self.entry_count = 0  # entries given to it
        self._process = process
        self._batch: list[tuple[int, str, bytes, str, float]] = []

    @classmethod
    async def start(cls, file: Path, replays: Replays) -> "Worker":
        process = await asyncio.create_subprocess_exec(
            *PYTHON, __name__, file, stdin=PIPE, stderr=PIPE, process_group=0
        )
        worker = cls(file, process)
        worker._send(replays)
        return worker

    def add(self, sequence: int, entry: Entry) -> None:
        self.entry_count += 1
        self._batch.append((sequence, entry.subject, entry.data, entry.signature, entry.time))
        if len(self._batch) == _BATCH_SIZE:
            self._send(self._batch)
            self._batch = []

    async def finish(self) -> None:
        """Waits until the process has written its file."""
        self._send(self._batch)
        _, stderr = await self._process.communicate(pickle.dumps(None))
        if self._process.returncode:
            details = stderr.decode(errors="replace")[-300:]
            raise ChildProcessError(f"could not write {self.file} (exit {self._process.returncode}): {details}")

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    def _send(self, value: object) -> None:
        assert self._process.stdin
        if not self._process.stdin.is_closing():  # if it has died, `finish` says why
            self._process.stdin.write(pickle.dumps(value))


def _main(file: Path) -> None:
    gc.disable()  # the fold makes no reference cycles
    replays: Replays = pickle.load(sys.stdin.buffer)
    while True:
        batch = pickle.load(sys.stdin.buffer)
        if batch is None:
            break
        for sequence, *fields in batch:
            replays.add(sequence, Entry(*fields))
    with tables.writing(file) as db:
        replays.write(db)
    os._exit(0)  # a normal exit would spend time freeing every object


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
