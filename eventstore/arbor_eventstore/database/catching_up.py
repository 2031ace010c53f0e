"""Reads what the cache lacks, and writes a new part for the campaigns that have changed."""

import asyncio
import os
import pickle
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.database import parts
from arbor_eventstore.database.cache import Cache
from arbor_eventstore.database.replay import Replays
from arbor_eventstore.database.worker import Worker
from arbor_eventstore.ledgers import MEMBERS, Ledgers
from arbor_eventstore.reader import Reader, Receiver
from arbor_schemas.protocol.signing import SUBJECT, Entry

ENTRIES_A_WORKER = 3000  # fewer do not pay for its start
_MAX_WORKERS = 6  # one reader feeds no more


class CatchUp:
    def __init__(self, cache: Cache, connection: Connection, last: int) -> None:
        self._cache = cache
        self._connection = connection
        self._last = last
        self._known = {name: part for part in cache.parts for name in part.campaigns}
        self._workers: list[Worker] = []
        self._owners: dict[str, Worker] = {}
        self._own = defaultdict[str, list[tuple[int, Entry]]](list)  # what no worker takes

    async def run(self, root_key: str) -> dict[Path, list[str]]:
        """Returns the files written, and the campaigns in each."""
        members = Ledgers(root_key, forgetful=False)
        await self._read(MEMBERS, 0, members.note_revocation)
        replays = Replays(root_key, members.revoked)
        async with AsyncExitStack() as stack:
            for _ in range(self._workers_wanted()):
                worker = await Worker.start(self._cache.new_file(), replays)
                self._workers.append(worker)
                stack.push_async_callback(worker.stop)
            await self._read("*", self._cache.sequence, self._route)
            busy = [worker for worker in self._workers if worker.campaigns]
            await asyncio.gather(*(worker.finish() for worker in busy))
        return {worker.file: worker.campaigns for worker in busy} | await self._fold_own(replays)

    def _workers_wanted(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        count = min(cores, _MAX_WORKERS, (self._last - self._cache.sequence) // ENTRIES_A_WORKER)
        return count if count > 1 else 0

    def _route(self, sequence: int, entry: Entry) -> None:
        name = entry.campaign
        if name in self._known or not self._workers:
            self._own[name].append((sequence, entry))
            return
        if name not in self._owners:
            self._owners[name] = min(self._workers, key=lambda worker: worker.entry_count)
            self._owners[name].campaigns.append(name)
        self._owners[name].add(sequence, entry)

    async def _fold_own(self, replays: Replays) -> dict[Path, list[str]]:
        for name, entries in self._own.items():
            if name in self._known:
                saved = parts.read_checkpoint(self._cache.folder, self._known[name], name)
                if not saved:
                    await self._read(name, 0, replays.add)
                    continue
                replays.campaigns[name] = pickle.loads(saved)  # from the user's private home
            for sequence, entry in entries:
                replays.add(sequence, entry)
        if not self._own:
            return {}
        file = self._cache.new_file()
        replays.write(file)
        return {file: list(self._own)}

    async def _read(self, campaign: str, after: int, receive: Receiver) -> None:
        await Reader(self._connection, f"{SUBJECT}.{campaign}.>", receive, after).read_to(self._last)
