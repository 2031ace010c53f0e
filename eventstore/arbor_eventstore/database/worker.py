"""A process that folds some of the campaigns while the log is still being read. Threads would share one core."""

import asyncio
import gc
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path

from arbor_eventstore.database.replay import Replays
from arbor_schemas.protocol.signing import Entry

_BATCH = 200  # entries


class Worker:
    """The near end. It sends pickles: the empty `Replays`, batches of entries, and None."""

    def __init__(self, file: Path, process: asyncio.subprocess.Process) -> None:
        self.file, self._process = file, process
        self.campaigns: list[str] = []
        self.load = 0
        self._batch: list[tuple[int, str, bytes, str, float]] = []

    @classmethod
    async def start(cls, file: Path, replays: Replays) -> "Worker":
        pipe, command = asyncio.subprocess.PIPE, (sys.executable, "-P", "-m", __name__, file)
        worker = cls(file, await asyncio.create_subprocess_exec(*command, stdin=pipe, stderr=pipe, process_group=0))
        worker._send(replays)
        return worker

    def add(self, sequence: int, entry: Entry) -> None:
        self.load += 1
        self._batch.append((sequence, entry.subject, entry.data, entry.signature, entry.time))
        if len(self._batch) == _BATCH:
            self._send(self._batch)
            self._batch = []

    async def finish(self) -> None:
        self._send(self._batch)
        _, said = await self._process.communicate(pickle.dumps(None))
        if code := self._process.returncode:
            raise ChildProcessError(
                f"could not write {self.file} (exit {code}): {said.decode(errors='replace')[-300:]}"
            )

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    def _send(self, value: object) -> None:
        assert self._process.stdin
        if not self._process.stdin.is_closing():  # if it has died, `finish` says why
            self._process.stdin.write(pickle.dumps(value))


def _work(file: Path) -> None:
    gc.disable()  # the fold makes no cycles
    replays: Replays = pickle.load(sys.stdin.buffer)
    while (batch := pickle.load(sys.stdin.buffer)) is not None:
        for sequence, *fields in batch:
            replays.add(sequence, Entry(*fields))
    replays.write(file)
    os._exit(0)  # rather than free it all, object by object


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
