"""The workload's requests, for a server that is being profiled. None of them is timed."""

import asyncio
import math
import random
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from arbor_profiler.load import generator, prompts
from arbor_profiler.profiling import phases
from arbor_profiler.server import Server
from arbor_schemas.datasets import Conversation
from arbor_schemas.measurements import Run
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
    requests: int  # in one run of the workload
    timed: Run | None = None  # that run, if the server has been through it already
    seen: set[str] = field(default_factory=set)  # the prompts that it has had
    drawn: int = 0  # how many of the seed's prompts are used up
    lasted: float = 1  # seconds that the run took

    @property
    def seconds(self) -> int:
        """For a profiler to watch."""
        return min(_LONGEST, math.ceil(self.lasted))

    async def phases(self) -> dict[Phase, float]:
        """Comes first, so that no profiler slows it, and each finds the server warm."""
        run = self.timed or await self._run_workload()
        self.lasted = max(0.001, *(sample.done for sample in run.samples))
        alone = self._load([prompt._replace(tokens=2) for prompt in self._fresh(_ALONE)], 1)
        await self.server.process.outlives(alone.drive())
        if alone.errors:
            await self.server.process.check(generator.DYING)
        return phases.shares(run.samples, alone.run.samples)

    async def _run_workload(self) -> Run:
        loaded = self._load(self._fresh(self.requests), self.workload.concurrency)
        await self.server.process.outlives(loaded.drive())
        await loaded.check(self.server.process)
        return loaded.run

    @asynccontextmanager
    async def flowing(self, seconds: float) -> AsyncIterator[None]:
        """Keeps the server under load meanwhile, with requests enough for `seconds`."""
        count = min(_MOST, math.ceil(self.requests * (1 + seconds / self.lasted)))
        driving = asyncio.create_task(self._load(self._fresh(count), self.workload.concurrency).drive())
        try:
            yield
        finally:
            driving.cancel()
            await asyncio.gather(driving, return_exceptions=True)

    def _fresh(self, count: int) -> list[prompts.Prompt]:
        """A prompt that was sent before would skip its prefill."""
        self.drawn += count
        planned = prompts.plan(self.workload, self.seed, False, self.dataset, self.drawn)[0].prompts[-count:]
        draw = random.Random(f"{self.seed} traffic {self.drawn}")
        fresh = [prompts.unlike(prompt, self.seen, draw) for prompt in planned]
        self.seen.update(prompt.conversation.text for prompt in fresh)
        return [prompt._replace(arrival=prompt.arrival - fresh[0].arrival) for prompt in fresh]

    def _load(self, batch: list[prompts.Prompt], concurrency: int | None) -> generator.Load:
        return generator.Load(self.server.client, self.workload.api, batch, concurrency, self.redact)
