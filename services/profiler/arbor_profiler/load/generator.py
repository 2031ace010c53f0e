"""Timed streaming requests, observed and not judged."""

import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from arbor_profiler.errors import Fault
from arbor_profiler.host.usage import Meter
from arbor_profiler.load import answers, prompts
from arbor_profiler.load.client import Client, Json, RequestFailed, TimedOut, pooled, together
from arbor_profiler.load.prompts import Prompt
from arbor_profiler.process.launcher import Process
from arbor_schemas.datasets import Conversation
from arbor_schemas.measurements import Run, Sample, Usage

DYING = 0.5  # seconds in which a server that dropped a request is seen to have exited
_BURST = 0.001  # seconds within which chunks came together
_DIGITS = 5  # of a time, so that thousands of samples fit in an event
_DETAILED = 16  # errors in a run that keep their detail, for the same reason


def request(api: str, conversation: Conversation) -> tuple[str, Json]:
    if api == "chat":
        return "/v1/chat/completions", conversation.model_dump(mode="json")
    return "/v1/completions", {"prompt": conversation.text}


@dataclass
class Answer:
    """What has arrived for one request."""

    first: float | None = None
    chars: int = 0
    early: int = 0
    finished: bool = False
    counts: tuple[int, int, int] | None = None  # generated, prompt and cached tokens

    async def fetch(self, client: Client, api: str, prompt: Prompt) -> None:
        path, body = request(api, prompt.conversation)
        body |= {"max_tokens": prompt.tokens, "stream": True, "stream_options": {"include_usage": True}}
        if not (await client.post(path, body, self._receive) or self.finished):
            raise RequestFailed("ended early")
        if self.counts is None:
            raise RequestFailed("no usage")

    def _receive(self, event: Json) -> None:
        for choice in answers.objects(event.get("choices"), "choices"):
            if text := answers.text(choice) or answers.reasoning(choice):
                self.first = self.first or time.monotonic()
                self.chars += len(text)
                self.early = self.chars if time.monotonic() - self.first < _BURST else self.early
            if (reason := answers.string(choice.get("finish_reason"), "finish_reason")) in ("abort", "error"):
                raise RequestFailed(f"stream error: finished with {reason}")
            self.finished |= bool(reason)
        self.counts = answers.counts(event) or self.counts


@dataclass
class Load:
    """One timed run. Its samples outlast a cancellation, so a failure can be reported with them."""

    client: Client
    api: str
    prompts: list[Prompt]
    concurrency: int | None
    redact: Callable[[str], str]
    template: int = 0  # tokens that the server adds to every prompt
    meter: Meter | None = None
    send_seconds: float | None = None  # no new request after this long,
    least: int = 1  # once this many have been sent
    usage: Usage = field(default_factory=Usage)
    samples: dict[int, Sample] = field(default_factory=dict)  # by the prompt's number
    errors: int = 0
    start: float = 0

    @property
    def run(self) -> Run:
        samples = tuple(self.samples[number] for number in sorted(self.samples))
        shared = (round(self.prompts[number].shared * s.prompt_tokens) for number, s in self.samples.items())
        return Run(
            concurrency=self.concurrency,
            prompts=prompts.digest(self.prompts),
            samples=samples,
            cacheable=sum(shared) + self.template * len(samples),
            usage=self.usage,
        )

    async def drive(self) -> None:
        self.start = time.monotonic()
        try:
            if self.concurrency:
                await pooled(self._send, self._due(), self.concurrency)
            else:
                await together(map(self._send_on_time, self._due()))
        finally:
            self._forget_unsent()
        self.usage = self.meter.read(len(self.prompts)) if self.meter else self.usage

    async def check(self, server: Process) -> None:
        """Raises if the server has died of the run, or answered none of it."""
        if self.errors:
            await server.check(DYING)
        if self.errors == len(self.samples):
            raise Fault("error", f"every request failed, the first with {self.samples[0].error}")

    def _due(self) -> Iterator[int]:
        """The numbers of the prompts to send. At a fixed concurrency, each is asked for when its turn has come."""
        for number, prompt in enumerate(self.prompts):
            moment = time.monotonic() - self.start if self.concurrency else prompt.arrival
            whole_waves = number % (self.concurrency or 1) == 0  # a part of one would hide what batching gains
            if self.send_seconds is not None and number >= self.least and moment >= self.send_seconds and whole_waves:
                return
            yield number

    def _forget_unsent(self) -> None:
        """The run is then the same as one that was ordered with that many requests."""
        if self.send_seconds is not None:
            self.prompts = prompts.with_overlaps(self.prompts[: max(self.samples, default=-1) + 1])

    async def _send_on_time(self, number: int) -> None:
        await asyncio.sleep(self.start + self.prompts[number].arrival - time.monotonic())
        await self._send(number)

    async def _send(self, number: int) -> None:
        answer, sent = Answer(), time.monotonic()
        error: str | None = "cut short"
        try:
            await answer.fetch(self.client, self.api, self.prompts[number])
            error = None
        except RequestFailed as failure:
            error, silence = str(failure), time.monotonic() - self.client.heard
            if isinstance(failure, TimedOut) and silence > self.client.timeout / 2:  # hung, and not merely slow
                raise Fault("timeout", f"the server sent nothing for {silence:.1f} s under load") from failure
        finally:
            self._record(number, answer, sent, error)

    def _record(self, number: int, answer: Answer, sent: float, error: str | None) -> None:
        prompt = self.prompts[number]
        if error:
            self.errors += 1
            error = self.redact(error)[:200] if self.errors <= _DETAILED else error.partition(":")[0]
        tokens, prompt_tokens, cached = answer.counts or (0, 0, 0)
        first = None if answer.first is None else self._since(answer.first)
        times = self._since(sent), first, self._since(time.monotonic())
        self.samples[number] = Sample(
            *times, prompt.tokens, tokens, answer.chars, prompt_tokens, cached, error, answer.early
        )
        if self.meter:
            self.meter.finished(len(self.samples), len(self.prompts), open_ended=self.send_seconds is not None)

    def _since(self, moment: float) -> float:
        return round(moment - self.start, _DIGITS)
