"""Asks a server to continue a fixed corpus, so that its predictions can be compared with the original's."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files

from arbor_profiler.accuracy import predictions
from arbor_profiler.accuracy.predictions import Continuation
from arbor_profiler.load.answers import choices
from arbor_profiler.load.client import Client, Json, Refused
from arbor_profiler.load.concurrency import run_in_pool
from arbor_schemas.datasets import Conversation
from arbor_schemas.model import Model
from arbor_schemas.probes import Probe

PASSAGES = (files(__package__) / "passages.txt").read_text(encoding="utf-8").strip().split("\n\n")
_MIN_PASSAGES = 12  # more where the workload's concurrency runs them at no extra cost
_PREFIXES = 6  # of each passage, a word apart at its end, so that most of it is read once in a large and cheap batch
_DECODE_TOKENS = 10  # generated after the last prefix; one-token requests never run the decode kernels
_LOGPROB_COUNTS = (20, 10, 5)  # fewer say too little about the distribution

Chain = tuple[Continuation, ...]  # one passage's prefixes, sent in order so that a prefix cache saves the server work


@dataclass(frozen=True)
class ProbeShape:
    """The work at which a server is probed."""

    concurrency: int  # requests in flight
    input_tokens: tuple[int, int] = (1, 1)  # the workload's shortest and longest prompt; unused with a dataset
    output_tokens: tuple[int, int] = (1, 1)
    context: int | None = None  # the most tokens that a request may hold, if the server tells
    dataset: Sequence[Conversation] = ()


class Reference(Model):
    """The original's answers. They hold their prompts, so a later corpus does not upset a running campaign."""

    logprobs: int
    chains: tuple[Chain, ...]


async def record_reference(client: Client, shape: ProbeShape | int) -> bytes:
    concurrency = shape if isinstance(shape, int) else shape.concurrency
    logprobs = await _supported_logprobs(client, _LOGPROB_COUNTS[0])
    questions = [_questions(passage) for passage in PASSAGES[: max(_MIN_PASSAGES, concurrency)]]
    chains = await _ask_all(client, questions, logprobs, concurrency)
    return Reference(logprobs=logprobs, chains=chains).model_dump_json().encode()


async def compare_with_reference(client: Client, shape: ProbeShape | int, recorded: bytes) -> Probe:
    concurrency = shape if isinstance(shape, int) else shape.concurrency
    reference = Reference.model_validate_json(recorded)
    logprobs = await _supported_logprobs(client, reference.logprobs)
    chains = await _ask_all(client, reference.chains, logprobs, concurrency)
    return predictions.compare(sum(reference.chains, ()), sum(chains, ()))


def _questions(passage: str) -> Chain:
    ends = [word.end() for word in re.finditer(r"\S+", passage)]
    prefixes = (Continuation(prompt=passage[:cut], asked=1) for cut in ends[-_PREFIXES:-1])
    return (*prefixes, Continuation(prompt=passage, asked=_DECODE_TOKENS))


async def _supported_logprobs(client: Client, maximum: int) -> int:
    """The most top logprobs that the server accepts a request for, or 0."""
    for count in _LOGPROB_COUNTS:
        if count <= maximum:
            with suppress(Refused):
                await _ask(client, Continuation(prompt="Hello", asked=1), count)
                return count
    return 0


async def _ask_all(client: Client, chains: Sequence[Chain], logprobs: int, concurrency: int) -> tuple[Chain, ...]:
    answers: dict[int, Chain] = {}

    async def ask(number: int) -> None:
        chain = chains[number % len(chains)]
        answers[number] = tuple([await _ask(client, question, logprobs) for question in chain])

    # Repeats only fill the batch, since kernels are chosen by its size.
    await run_in_pool(ask, range(max(len(chains), concurrency)), concurrency)
    return tuple(answers[number] for number in range(len(chains)))


async def _ask(client: Client, question: Continuation, logprobs: int) -> Continuation:
    answer = Continuation(prompt=question.prompt, asked=question.asked)

    def receive(event: Json) -> None:
        nonlocal answer
        for choice in choices(event):
            answer = answer.extended(choice)

    body = {"prompt": question.prompt, "max_tokens": question.asked}
    if logprobs:
        body["logprobs"] = logprobs
    await client.post("/v1/completions", body, receive)
    return answer
