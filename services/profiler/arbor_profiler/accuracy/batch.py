"""Keeps a server decoding at the workload's batch size while it is probed, since kernels are chosen by that size.

The probe's own requests are too short for that: the first would be answered before the last was sent.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from arbor_profiler.accuracy.corpus import PARAGRAPHS
from arbor_profiler.accuracy.shape import ProbeShape
from arbor_profiler.load.client import Client, Json

_PROMPT_WORDS = 5
_MIN_TOKENS = 32  # so that a filler spends its time in the batch, and not on the way there
_MAX_TOKENS = 64  # a probe's request may have to wait for a filler's
_QUEUED_BELOW = 0.75  # a server that never runs this share of the fillers together is queueing them


@asynccontextmanager
async def full_batch(client: Client, shape: ProbeShape, places: int) -> AsyncIterator[None]:
    """Fills the batch, but for these places, until the block ends. A filler's failure ends the block, and is raised."""
    count = shape.concurrency - places
    tokens = min(max(shape.output_tokens[1], _MIN_TOKENS), _MAX_TOKENS)
    fillers = _Fillers(client, count, places, tokens)
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(fillers.keep_sending(number)) for number in range(count)]
            if tasks:
                await fillers.ready.wait()
            yield
            for task in tasks:
                task.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


@dataclass
class _Fillers:
    client: Client
    count: int
    places: int  # left for the probe
    tokens: int
    ready: asyncio.Event = field(default_factory=asyncio.Event)  # the batch is as full as it will get
    decoding: set[int] = field(default_factory=set)
    peak: int = 0  # the most that were decoding together

    async def keep_sending(self, number: int) -> None:
        await self._send(number)
        while self._is_needed(number):
            await self._send(number)

    def _is_needed(self, number: int) -> bool:
        """Fillers beyond the server's own limit would add nothing to its batch, and only keep the probe waiting."""
        is_queueing = self.peak < _QUEUED_BELOW * self.count
        return not is_queueing or number < self.peak - self.places

    async def _send(self, number: int) -> None:
        def receive(_: Json) -> None:
            self.decoding.add(number)
            self.peak = max(self.peak, len(self.decoding))
            if self.peak == self.count:
                self.ready.set()

        opening = PARAGRAPHS[number % len(PARAGRAPHS)].split()[:_PROMPT_WORDS]
        body = {"prompt": f"{number}. {' '.join(opening)}", "max_tokens": self.tokens, "stream": True}
        await self.client.post("/v1/completions", body, receive)
        self.decoding.discard(number)
        self.ready.set()
