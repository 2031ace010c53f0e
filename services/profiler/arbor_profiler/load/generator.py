"""Sends streaming requests and times them. Whether a run is good is decided elsewhere."""

import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from arbor_profiler.errors import Fault
from arbor_profiler.host.usage import UsageMeter
from arbor_profiler.load import answers, prompts
from arbor_profiler.load.answers import TokenCounts
from arbor_profiler.load.client import Client, Json, RequestFailed, TimedOut
from arbor_profiler.load.concurrency import run_all, run_in_pool
from arbor_profiler.load.prompts import Prompt
from arbor_profiler.process.handle import Process
from arbor_schemas.datasets import Conversation
from arbor_schemas.measurements import Run, Sample, Usage

_BURST_SECONDS = 0.001  # chunks within this time of the first count as having arrived with it
_TIME_DIGITS = 5  # so that thousands of samples fit in an event
_MAX_DETAILED_ERRORS = 16  # in a run, for the same reason; later errors keep only their kind


def path_and_body(api: str, conversation: Conversation) -> tuple[str, Json]:
    if api == "chat":
        return "/v1/chat/completions", conversation.model_dump(mode="json")
    return "/v1/completions", {"prompt": conversation.text}


@dataclass
class Answer:
    """What has arrived so far for one request."""

    first_text_at: float | None = None
    chars: int = 0
    first_burst_chars: int = 0
    finished: bool = False
    counts: TokenCounts | None = None

    async def fetch(self, client: Client, api: str, prompt: Prompt) -> None:
        path, body = path_and_body(api, prompt.conversation)
        body |= {"max_tokens": prompt.output_tokens, "stream": True, "stream_options": {"include_usage": True}}
        saw_done = await client.post(path, body, self._receive)
        if not saw_done and not self.finished:
            raise RequestFailed("ended early")
        if self.counts is None:
            raise RequestFailed("no usage")

    def _receive(self, event: Json) -> None:
        for choice in answers.objects(event.get("choices"), "choices"):
            text = answers.text(choice) or answers.reasoning(choice)
            if text:
                self._count_text(text)
            reason = answers.string(choice.get("finish_reason"), "finish_reason")
            if reason in ("abort", "error"):
                raise RequestFailed(f"stream error: finished with {reason}")
            if reason:
                self.finished = True
        self.counts = answers.token_counts(event) or self.counts

    def _count_text(self, text: str) -> None:
        now = time.monotonic()
        if self.first_text_at is None:
            self.first_text_at = now
        self.chars += len(text)
        if now - self.first_text_at < _BURST_SECONDS:
            self.first_burst_chars = self.chars


@dataclass
class LoadGenerator:
    """Makes one timed run. Its samples survive a cancellation, so a failure can be reported with them."""

    client: Client
    api: str
    prompts: list[Prompt]
    concurrency: int | None  # None for a fixed rate, at the prompts' arrival times
    redact: Callable[[str], str]
    template_tokens: int = 0  # that the server adds to every prompt
    meter: UsageMeter | None = None
    send_seconds: float | None = None  # no request starts after this long, once `min_requests` have been sent
    min_requests: int = 1
    usage: Usage = field(default_factory=Usage)
    samples: dict[int, Sample] = field(default_factory=dict)  # by the prompt's number
    errors: int = 0
    start: float = 0

    def result(self) -> Run:
        samples = tuple(self.samples[number] for number in sorted(self.samples))
        shared_tokens = sum(
            round(self.prompts[number].shared * sample.prompt_tokens) for number, sample in self.samples.items()
        )
        return Run(
            concurrency=self.concurrency,
            prompts=prompts.digest(self.prompts),
            samples=samples,
            cacheable=shared_tokens + self.template_tokens * len(samples),
            usage=self.usage,
        )

    async def run(self) -> None:
        self.start = time.monotonic()
        try:
            if self.concurrency:
                await run_in_pool(self._send, self._numbers_to_send(), self.concurrency)
            else:
                await run_all(map(self._send_at_arrival, self._numbers_to_send()))
        finally:
            self._drop_unsent()
        if self.meter:
            self.usage = self.meter.read(len(self.prompts))

    async def raise_if_failed(self, server: Process) -> None:
        """Raises `Fault` if the server crashed during the run, or answered no request."""
        if self.errors:
            await server.raise_if_exiting()
        if self.errors == len(self.samples):
            raise Fault("error", f"every request failed, the first with {self.samples[0].error}")

    def _numbers_to_send(self) -> Iterator[int]:
        """At a fixed concurrency, a worker takes the next number when it is free, so the clock is read then."""
        for number, prompt in enumerate(self.prompts):
            elapsed = time.monotonic() - self.start if self.concurrency else prompt.arrival
            time_is_up = self.send_seconds is not None and elapsed >= self.send_seconds
            wave_is_complete = number % (self.concurrency or 1) == 0  # a partial wave would hide what batching gains
            if time_is_up and wave_is_complete and number >= self.min_requests:
                return
            yield number

    def _drop_unsent(self) -> None:
        """Makes a run that stopped early equal to one that was ordered with that many requests."""
        if self.send_seconds is not None:
            sent = max(self.samples, default=-1) + 1
            self.prompts = prompts.with_overlaps(self.prompts[:sent])

    async def _send_at_arrival(self, number: int) -> None:
        await asyncio.sleep(self.start + self.prompts[number].arrival - time.monotonic())
        await self._send(number)

    async def _send(self, number: int) -> None:
        answer = Answer()
        sent_at = time.monotonic()
        error: str | None = "cut short"
        try:
            await answer.fetch(self.client, self.api, self.prompts[number])
            error = None
        except RequestFailed as failure:
            error = str(failure)
            silence = time.monotonic() - self.client.last_chunk_at
            if isinstance(failure, TimedOut) and silence > self.client.timeout / 2:  # hung, and not merely slow
                raise Fault("timeout", f"the server sent nothing for {silence:.1f} s under load") from failure
        finally:
            self._record(number, answer, sent_at, error)

    def _record(self, number: int, answer: Answer, sent_at: float, error: str | None) -> None:
        if error:
            self.errors += 1
            error = self.redact(error)[:200] if self.errors <= _MAX_DETAILED_ERRORS else error.partition(":")[0]
        counts = answer.counts or TokenCounts()
        self.samples[number] = Sample(
            sent=self._since_start(sent_at),
            first=None if answer.first_text_at is None else self._since_start(answer.first_text_at),
            done=self._since_start(time.monotonic()),
            asked=self.prompts[number].output_tokens,
            tokens=counts.generated,
            chars=answer.chars,
            prompt_tokens=counts.prompt,
            cached_tokens=counts.cached,
            error=error,
            early=answer.first_burst_chars,
        )
        if self.meter:
            may_end_early = self.send_seconds is not None
            self.meter.request_finished(len(self.samples), len(self.prompts), may_end_early)

    def _since_start(self, moment: float) -> float:
        return round(moment - self.start, _TIME_DIGITS)
