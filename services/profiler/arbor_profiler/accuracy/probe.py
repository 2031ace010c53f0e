"""Asks a server to continue a fixed corpus, so that its accuracy can be set against the original's."""

import re
from collections.abc import Sequence
from importlib.resources import files
from itertools import cycle, islice

from arbor_profiler.accuracy import predictions
from arbor_profiler.accuracy.predictions import Continuation
from arbor_profiler.load.answers import choices
from arbor_profiler.load.client import Client, Json, Refused, pooled
from arbor_schemas.measurements import Probe
from arbor_schemas.model import Model

PASSAGES = (files(__package__) / "passages.txt").read_text(encoding="utf-8").strip().split("\n\n")
_FEWEST = 12  # passages; more where the workload's concurrency runs them at no extra cost
_CUTS = 6  # prefixes of each, a word apart at its end: the bulk is then read once, in a large and cheap batch
_GENERATED = 10  # tokens after the last; one-token requests never run the decode kernels
_LOGPROBS = (20, 10, 5)  # fewer say too little about the distribution

Chain = tuple[Continuation, ...]  # of one passage, asked in turn so that a prefix cache can spare the server work


class Reference(Model):
    """The original's answers. They hold their prompts, so a later corpus does not upset a running campaign."""

    logprobs: int
    chains: tuple[Chain, ...]


async def record(client: Client, concurrency: int) -> bytes:
    logprobs = await _most_logprobs(client, _LOGPROBS[0])
    questions = [_questions(passage) for passage in PASSAGES[: max(_FEWEST, concurrency)]]
    chains = await _ask_all(client, questions, logprobs, concurrency)
    return Reference(logprobs=logprobs, chains=chains).model_dump_json().encode()


async def compare(client: Client, concurrency: int, recorded: bytes) -> Probe:
    reference = Reference.model_validate_json(recorded)
    logprobs = await _most_logprobs(client, reference.logprobs)
    chains = await _ask_all(client, reference.chains, logprobs, concurrency)
    return predictions.compare(sum(reference.chains, ()), sum(chains, ()))


def _questions(passage: str) -> Chain:
    ends = [word.end() for word in re.finditer(r"\S+", passage)]
    prefixes = (Continuation(prompt=passage[:cut], asked=1) for cut in ends[-_CUTS:-1])
    return (*prefixes, Continuation(prompt=passage, asked=_GENERATED))


async def _most_logprobs(client: Client, wanted: int) -> int:
    for count in (count for count in _LOGPROBS if count <= wanted):
        try:
            await _ask(client, Continuation(prompt="Hello", asked=1), count)
        except Refused:
            continue
        return count
    return 0


async def _ask_all(client: Client, chains: Sequence[Chain], logprobs: int, concurrency: int) -> tuple[Chain, ...]:
    answers: dict[int, Chain] = {}

    async def ask(job: tuple[int, Chain]) -> None:
        answers[job[0]] = tuple([await _ask(client, question, logprobs) for question in job[1]])

    # Repeats only fill the batch, since kernels are chosen by its size.
    await pooled(ask, enumerate(islice(cycle(chains), max(len(chains), concurrency))), concurrency)
    return tuple(answers[number] for number in range(len(chains)))


async def _ask(client: Client, question: Continuation, logprobs: int) -> Continuation:
    answer = Continuation(prompt=question.prompt, asked=question.asked)

    def receive(event: Json) -> None:
        nonlocal answer
        for choice in choices(event):
            answer = answer.extended(choice)

    body = {"prompt": question.prompt, "max_tokens": question.asked, **({"logprobs": logprobs} if logprobs else {})}
    await client.post("/v1/completions", body, receive)
    return answer
