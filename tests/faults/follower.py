"""A reader that follows the log live, in a thread, and so knows what the broker had acknowledged before a fault."""

import asyncio
from threading import Event, Thread

from arbor_eventstore.log import connect
from tests.support.terminal import eventually


class Follower:
    def __init__(self, credentials):
        self.log = None
        self._credentials = credentials
        self._entries = []
        self._stop = Event()
        self._thread = Thread(target=lambda: asyncio.run(self._follow()), daemon=True)

    def __enter__(self):
        self._thread.start()
        eventually(lambda: self.log)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join(30)

    def entries(self, campaign):
        return tuple(entry for entry in self._entries.copy() if entry.campaign == campaign)

    async def _follow(self):
        async with connect(self._credentials, on_entry=self._entries.append, patient=True) as log:
            self.log = log
            while not self._stop.is_set():
                await log.until(self._stop.is_set, timeout=0.1)
