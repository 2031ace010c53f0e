"""Reads what the cache lacks, and updates the rows of the campaigns that have changed."""

import asyncio
import os
import re
import secrets
from contextlib import AsyncExitStack
from pathlib import Path

from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.database import tables
from arbor_eventstore.database.replay import Replays
from arbor_eventstore.database.schema import DuckDB
from arbor_eventstore.database.worker import Worker
from arbor_eventstore.ledgers import MEMBERS, Ledgers
from arbor_eventstore.reader import Reader, Receiver
from arbor_schemas.protocol.signing import SUBJECT, Entry

ENTRIES_A_WORKER = 3000  # fewer do not pay for its start
_MAX_WORKERS = 6  # one reader feeds no more


class CatchUp:
    def __init__(self, db: DuckDB, folder: Path, connection: Connection, after: int, last: int) -> None:
        """Workers leave their files in `folder`."""
        self._db = db
        self._folder = folder
        self._connection = connection
        self._after = after
        self._last = last
        self._known = {name for (name,) in db.execute("SELECT campaign FROM events WHERE position = 1").fetchall()}
        self._grown: set[str] = set()  # of the known
        self._workers: list[Worker] = []
        self._owners: dict[str, Worker] = {}

    async def run(self, root_key: str) -> None:
        members = Ledgers(root_key, forgetful=False)
        await self._read(MEMBERS, 0, members.note_revocation)
        replays = Replays(root_key, members.revoked)
        async with AsyncExitStack() as stack:
            for _ in range(self._workers_wanted()):
                worker = await Worker.start(self._folder / f"{secrets.token_hex(8)}.part", replays)
                self._workers.append(worker)
                stack.push_async_callback(worker.stop)
            await self._read("*", self._after, lambda sequence, entry: self._route(sequence, entry, replays))
            busy = [worker for worker in self._workers if worker.entry_count]
            await asyncio.gather(*(worker.finish() for worker in busy))
        for worker in busy:
            tables.append_file(self._db, worker.file)
        for name in self._grown:
            await self._replay_grown(name, replays)
        replays.write(self._db)

    async def _replay_grown(self, name: str, replays: Replays) -> None:
        def receive(sequence: int, entry: Entry) -> None:
            if entry.campaign == name:
                replays.add(sequence, entry)

        is_plain = re.fullmatch(r"[\w-]+", name)  # junk can have a name that no filter can hold
        await self._read(name if is_plain else "*", replays.resume(self._db, name), receive)

    def _workers_wanted(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        count = min(cores, _MAX_WORKERS, (self._last - self._after) // ENTRIES_A_WORKER)
        return count if count > 1 else 0

    def _route(self, sequence: int, entry: Entry, own: Replays) -> None:
        name = entry.campaign
        if name in self._known:
            self._grown.add(name)
        elif self._workers:
            if name not in self._owners:
                self._owners[name] = min(self._workers, key=lambda worker: worker.entry_count)
            self._owners[name].add(sequence, entry)
        else:
            own.add(sequence, entry)

    async def _read(self, campaign: str, after: int, receive: Receiver) -> None:
        await Reader(self._connection, f"{SUBJECT}.{campaign}.>", receive, after).read_to(self._last)
