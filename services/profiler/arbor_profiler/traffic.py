"""The workload's requests, for a launch that is profiled and never timed."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from arbor_profiler import load, phases, prompts
from arbor_profiler.errors import Fault
from arbor_profiler.server import Server
from arbor_schemas.datasets import Conversation
from arbor_schemas.profiles import Phase
from arbor_schemas.spec import Workload

_ALONE = 3  # requests that measure the prefill
_LONGEST = 10  # seconds of profiling; an engine's trace grows by tens of megabytes in each
_MOST = 10_000  # requests for one profiler


@dataclass
class Traffic:
    server: Server
    workload: Workload
    seed: int
    dataset: Sequence[Conversation]
    redact: Callable[[str], str]
    sent: int = 0
    lasted: float = 1  # seconds that one run of the workload took

    @property
    def seconds(self) -> int:
        """For a profiler to watch."""
        return min(_LONGEST, math.ceil(self.lasted))

    async def phases(self) -> dict[Phase, float]:
        """Comes first, so that no profiler slows it, and each finds the server warm."""
        loaded = self._load(self._fresh(self.workload.requests), self.workload.concurrency)
        await self.server.process.outlives(loaded.drive())
        if loaded.errors == len(loaded.samples):
            await self.server.process.check(load.DYING)
            raise Fault("error", f"every request failed, the first with {loaded.samples[0].error}")
        self.lasted = max(0.001, *(sample.done for sample in loaded.run.samples))
        alone = self._load([prompt._replace(tokens=2) for prompt in self._fresh(_ALONE)], 1)
        await self.server.process.outlives(alone.drive())
        return phases.shares(loaded.run.samples, alone.run.samples)

    @asynccontextmanager
    async def flowing(self, seconds: float) -> AsyncIterator[None]:
        """Keeps the server under load meanwhile, with requests enough for `seconds`."""
        count = min(_MOST, math.ceil(self.workload.requests * (1 + seconds / self.lasted)))
        driving = asyncio.create_task(self._load(self._fresh(count), self.workload.concurrency).drive())
        try:
            yield
        finally:
            driving.cancel()
            await asyncio.gather(driving, return_exceptions=True)

    def _fresh(self, count: int) -> list[prompts.Prompt]:
        """A prompt that was sent before would skip its prefill."""
        self.sent += count
        workload = self.workload.model_copy(update={"requests": self.sent})
        fresh = prompts.plan(workload, self.seed, False, self.dataset)[0].prompts[-count:]
        return [prompt._replace(arrival=prompt.arrival - fresh[0].arrival) for prompt in fresh]

    def _load(self, batch: list[prompts.Prompt], concurrency: int | None) -> load.Load:
        return load.Load(self.server.client, self.workload.api, batch, concurrency, self.redact)
