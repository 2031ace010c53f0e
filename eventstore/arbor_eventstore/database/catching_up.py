"""Reads what the cache lacks, and writes a new part for the campaigns that have changed."""

import asyncio
import os
import pickle
from collections import defaultdict
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from arbor_eventstore.broker.connection import Connection, end
from arbor_eventstore.clock import Clock
from arbor_eventstore.database import parts
from arbor_eventstore.database.cache import Cache
from arbor_eventstore.database.replay import Replays
from arbor_eventstore.database.worker import Worker
from arbor_eventstore.feed import Feed
from arbor_eventstore.ledgers import MEMBERS, Ledgers
from arbor_schemas.protocol.signing import SUBJECT, Entry

ENTRIES_A_WORKER = 3000  # fewer do not pay for its start
_MOST_WORKERS = 6  # one reader feeds no more


class CatchUp:
    def __init__(self, cache: Cache, connection: Connection, last: int) -> None:
        self._cache, self._connection, self._last = cache, connection, last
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
                self._workers.append(worker := await Worker.start(self._cache.new_file(), replays))
                stack.push_async_callback(worker.stop)
            await self._read("*", self._cache.sequence, self._route)
            busy = [worker for worker in self._workers if worker.campaigns]
            await asyncio.gather(*(worker.finish() for worker in busy))
        return {worker.file: worker.campaigns for worker in busy} | await self._fold_own(replays)

    def _workers_wanted(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        count = min(cores, _MOST_WORKERS, (self._last - self._cache.sequence) // ENTRIES_A_WORKER)
        return count if count > 1 else 0

    def _route(self, sequence: int, entry: Entry) -> None:
        if (name := entry.campaign) in self._known or not self._workers:
            return self._own[name].append((sequence, entry))
        if name not in self._owners:
            self._owners[name] = min(self._workers, key=lambda worker: worker.load)
            self._owners[name].campaigns.append(name)
        return self._owners[name].add(sequence, entry)

    async def _fold_own(self, replays: Replays) -> dict[Path, list[str]]:
        for name, news in self._own.items():
            if name in self._known:
                if not (saved := parts.checkpoint(self._cache.folder, self._known[name], name)):
                    await self._read(name, 0, replays.add)
                    continue
                replays.campaigns[name] = pickle.loads(saved)  # from the user's private home
            for sequence, entry in news:
                replays.add(sequence, entry)
        if not self._own:
            return {}
        replays.write(file := self._cache.new_file())
        return {file: list(self._own)}

    async def _read(self, campaign: str, after: int, receive: Callable[[int, Entry], None]) -> None:
        moved = asyncio.Event()

        def arrived(sequence: int, entry: Entry) -> None:
            if sequence <= self._last:
                receive(sequence, entry)
            moved.set()

        async def progress(wait: float) -> None:
            async with asyncio.timeout(wait):
                await moved.wait()
            moved.clear()

        feed = Feed(self._connection, Clock(), f"{SUBJECT}.{campaign}.>", arrived)
        feed.sequence, last = after, min(self._last, await feed.last())
        (task := asyncio.create_task(feed.run(lambda: None))).add_done_callback(lambda _: moved.set())
        try:
            while feed.sequence < last and not task.done():
                await self._connection.persist("deliver the log", progress)
            if task.done():
                task.result()
        finally:
            await end(task)
