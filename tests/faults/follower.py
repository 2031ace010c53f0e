"""A reader that follows the log live, in a thread, and so knows what the broker had acknowledged before a fault."""

import asyncio
from threading import Thread

from arbor_eventstore.log import connect
from tests.support.terminal import eventually


class Follower:
    def __init__(self, credentials):
        self.entries, self.log = [], None
        self._credentials, self._thread = credentials, Thread(target=self._run, daemon=True)
        self._leaving = False

    def __enter__(self):
        self._thread.start()
        eventually(lambda: self.log)
        return self

    def __exit__(self, *_):
        self._leaving = True
        self._thread.join(30)

    def _run(self):
        asyncio.run(self._follow())

    async def _follow(self):
        async with connect(self._credentials, on_entry=self.entries.append, patient=True) as self.log:
            while not self._leaving:
                await self.log.until(lambda: False, timeout=0.1)
