"""Fetches a server's `/metrics` around a timed run, and seldom enough during it to take little from the server."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from arbor_profiler.load import answers, engine_metrics
from arbor_profiler.load.client import BAD_JSON_ERRORS, Client, RequestFailed
from arbor_schemas.measurements import EngineMetrics

_TIMEOUT = 2
_MIN_INTERVAL = 0.1
_COST_FACTOR = 50  # the least interval, in multiples of the time that the idle server took to answer
_GROWTH = 0.15  # the interval as a share of the run so far; uneven steps cannot fall in with waves of requests


async def cache_tokens(client: Client, metrics: EngineMetrics | None) -> int | None:
    """The size of the KV cache. SGLang has no metrics by default, but gives it for each replica elsewhere."""
    if metrics and metrics.cache_tokens:
        return metrics.cache_tokens
    try:
        info = json.loads(await client.get("/server_info"))
        replicas = answers.count(info.get("dp_size", 1), "dp_size")
        return answers.count(info["max_total_num_tokens"], "max_total_num_tokens") * replicas or None
    except (RequestFailed, *BAD_JSON_ERRORS):
        return None


@dataclass
class Scraper:
    client: Client
    before: bytes = b""
    during: list[bytes] = field(default_factory=list)
    after: bytes = b""

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """A server without metrics is asked once."""
        start = time.monotonic()
        self.before = await self._fetch()
        if not self.before:
            yield
            return
        polling = asyncio.create_task(self._poll(cost=time.monotonic() - start))
        try:
            yield
        finally:
            polling.cancel()
            await asyncio.wait([polling])
        self.after = await self._fetch()

    def result(self, requests: int) -> EngineMetrics | None:
        """Parses the pages, which is left until the run is over."""
        during = [engine_metrics.parse(page) for page in self.during]
        before = engine_metrics.parse(self.before)
        return engine_metrics.summarize(before, during, engine_metrics.parse(self.after), requests)

    async def _poll(self, cost: float) -> None:
        start = time.monotonic()
        interval = 3 * _MIN_INTERVAL  # so that even a short run is seen once
        while True:
            await asyncio.sleep(interval)
            self.during.append(await self._fetch())
            interval = max(_MIN_INTERVAL, _COST_FACTOR * cost, _GROWTH * (time.monotonic() - start))

    async def _fetch(self) -> bytes:
        try:
            return await self.client.get("/metrics", _TIMEOUT)
        except RequestFailed:
            return b""
