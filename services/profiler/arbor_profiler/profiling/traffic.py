"""The workload's requests, for a server that is being profiled. None of them counts towards its score."""

import asyncio
import math
import random
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from arbor_profiler.load import prompts
from arbor_profiler.load.generator import LoadGenerator
from arbor_profiler.load.running_server import RunningServer
from arbor_profiler.profiling import phases
from arbor_schemas.datasets import Conversation
from arbor_schemas.measurements import Run
from arbor_schemas.profiles import Phase
from arbor_schemas.spec import Workload

_PREFILL_REQUESTS = 3  # sent one at a time, to measure the prefill
_MAX_SECONDS = 10  # of profiling; an engine's trace grows by tens of megabytes a second
_MAX_REQUESTS = 10_000  # for one profiler


@dataclass
class Traffic:
    server: RunningServer
    workload: Workload
    seed: int
    dataset: Sequence[Conversation]
    redact: Callable[[str], str]
    requests: int  # in one run of the workload
    timed_run: Run | None = None  # that run, if the server has already served it
    sent_texts: set[str] = field(default_factory=set)
    prompts_used: int = 0  # of the sequence that the seed gives
    run_seconds: float = 1  # how long that run took

    @property
    def seconds(self) -> int:
        """How long a profiler should record."""
        return min(_MAX_SECONDS, math.ceil(self.run_seconds))

    async def measure_phases(self) -> dict[Phase, float]:
        """Call this before any profiler starts: none slows it, and each then finds the server warm."""
        run = self.timed_run or await self._run_workload()
        self.run_seconds = max(0.001, *(sample.done for sample in run.samples))
        short_prompts = [prompt._replace(output_tokens=2) for prompt in self._new_prompts(_PREFILL_REQUESTS)]
        alone = self._generator(short_prompts, concurrency=1)
        await self.server.process.while_alive(alone.run())
        if alone.errors:
            await self.server.process.raise_if_exiting()
        return phases.shares(run.samples, alone.result().samples)

    @asynccontextmanager
    async def running(self, seconds: float) -> AsyncIterator[None]:
        """Keeps the server under load during the block, with enough requests for `seconds`."""
        count = min(_MAX_REQUESTS, math.ceil(self.requests * (1 + seconds / self.run_seconds)))
        generator = self._generator(self._new_prompts(count), self.workload.concurrency)
        sending = asyncio.create_task(generator.run())
        try:
            yield
        finally:
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)

    async def _run_workload(self) -> Run:
        generator = self._generator(self._new_prompts(self.requests), self.workload.concurrency)
        await self.server.process.while_alive(generator.run())
        await generator.raise_if_failed(self.server.process)
        return generator.result()

    def _new_prompts(self, count: int) -> list[prompts.Prompt]:
        """A prompt that was sent before would skip its prefill."""
        self.prompts_used += count
        [batch] = prompts.plan(self.workload, self.seed, sweep=False, dataset=self.dataset, requests=self.prompts_used)
        rng = random.Random(f"{self.seed} traffic {self.prompts_used}")
        new = [prompts.made_unique(prompt, self.sent_texts, rng) for prompt in batch.prompts[-count:]]
        self.sent_texts.update(prompt.conversation.text for prompt in new)
        return [prompt._replace(arrival=prompt.arrival - new[0].arrival) for prompt in new]

    def _generator(self, batch: list[prompts.Prompt], concurrency: int | None) -> LoadGenerator:
        return LoadGenerator(self.server.client, self.workload.api, batch, concurrency, self.redact)
