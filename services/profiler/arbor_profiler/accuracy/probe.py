"""Asks a server to continue fixed texts, so that its predictions can be compared with the original's."""

import re
from collections.abc import Sequence
from contextlib import suppress

from arbor_profiler.accuracy import predictions
from arbor_profiler.accuracy.batch import full_batch
from arbor_profiler.accuracy.corpus import PASSAGES
from arbor_profiler.accuracy.long_prompts import long_questions
from arbor_profiler.accuracy.predictions import Chain, Continuation, ask
from arbor_profiler.accuracy.shape import ProbeShape as ProbeShape
from arbor_profiler.load.client import Client, Refused
from arbor_profiler.load.concurrency import run_in_pool
from arbor_schemas.model import Model
from arbor_schemas.probes import Probe, Stratum

_MIN_PASSAGES = 12
_PASSAGES_PER_PLACE = 3  # in a large batch, where more places run more passages in the same time
_MIN_PLACES, _MAX_PLACES = 4, 8  # that the probe takes in a large batch
_PREFIXES = 6  # of each passage, a word apart at its end, so that most of it is read once in a large and cheap batch
_DECODE_TOKENS = 10  # generated after the last prefix; one-token requests never run the decode kernels
_LOGPROB_COUNTS = (20, 10, 5)  # fewer say too little about the distribution


class Reference(Model):
    """The original's answers. They hold their prompts, so a later corpus does not upset a running campaign."""

    logprobs: int
    chains: tuple[Chain, ...]
    long_chains: tuple[Chain, ...] = ()


async def record_reference(client: Client, shape: ProbeShape) -> bytes:
    logprobs = await _supported_logprobs(client, _LOGPROB_COUNTS[0])
    passages = PASSAGES[: _passage_count(shape)]
    chains = await _ask_all(client, shape, [_questions(passage) for passage in passages], logprobs, _places(shape))
    long_chains = await _ask_long(client, shape, await long_questions(client, shape), logprobs)
    return Reference(logprobs=logprobs, chains=chains, long_chains=long_chains).model_dump_json().encode()


async def compare_with_reference(client: Client, shape: ProbeShape, recorded: bytes) -> Probe:
    reference = Reference.model_validate_json(recorded)
    logprobs = await _supported_logprobs(client, reference.logprobs)
    chains = await _ask_all(client, shape, reference.chains, logprobs, _places(shape))
    probe = predictions.compare(sum(reference.chains, ()), sum(chains, ()))
    probe = probe.model_copy(update={"context": _context(chains), "batch": shape.concurrency})

    # The Critic refuses a launch whose long prompts are missing, and says so more plainly than the server would.
    too_long = shape.context is not None and _context(reference.long_chains) > shape.context
    if not reference.long_chains or too_long:
        return probe
    long_chains = await _ask_long(client, shape, reference.long_chains, logprobs)
    long = predictions.compare(sum(reference.long_chains, ()), sum(long_chains, ()))
    # One stratum for both phases: prefills are few, and their damage stays in the cache that decoding reads.
    stratum = Stratum(kl=long.prefill_kl + long.decode_kl, compared=long.compared, differed=long.differed)
    return probe.model_copy(update={"long": stratum, "context": _context(long_chains)})


def has_logprobs(recorded: bytes) -> bool:
    """Without them, only a second run of the original tells a server that answers at random from a damaged one."""
    return any(answer.positions for chain in Reference.model_validate_json(recorded).chains for answer in chain)


def _is_small_batch(shape: ProbeShape) -> bool:
    """Whether the passages fill the batch by themselves."""
    return shape.concurrency <= _MIN_PASSAGES


def _places(shape: ProbeShape) -> int:
    """The passages in flight. In a large batch they are few, since their requests come and go."""
    if _is_small_batch(shape):
        return shape.concurrency
    return min(max(shape.concurrency // _MAX_PLACES, _MIN_PLACES), _MAX_PLACES)


def _passage_count(shape: ProbeShape) -> int:
    return _MIN_PASSAGES if _is_small_batch(shape) else _PASSAGES_PER_PLACE * _places(shape)


def _questions(passage: str) -> Chain:
    ends = [word.end() for word in re.finditer(r"\S+", passage)]
    prefixes = (Continuation(prompt=passage[:cut], asked=1) for cut in ends[-_PREFIXES:-1])
    return (*prefixes, Continuation(prompt=passage, asked=_DECODE_TOKENS))


def _context(chains: Sequence[Chain]) -> int:
    """The tokens of the longest request, or 0 if the server does not count them."""
    counted = (answer for chain in chains for answer in chain if answer.prompt_tokens)
    return max((answer.prompt_tokens + answer.asked for answer in counted), default=0)


async def _supported_logprobs(client: Client, maximum: int) -> int:
    """The most top logprobs that the server accepts a request for, or 0."""
    for count in _LOGPROB_COUNTS:
        if count <= maximum:
            with suppress(Refused):
                await ask(client, Continuation(prompt="Hello", asked=1), count)
                return count
    return 0


async def _ask_long(client: Client, shape: ProbeShape, chains: Sequence[Chain], logprobs: int) -> tuple[Chain, ...]:
    if not chains:
        return ()
    return await _ask_all(client, shape, chains, logprobs, places=min(len(chains), shape.concurrency))


async def _ask_all(
    client: Client, shape: ProbeShape, chains: Sequence[Chain], logprobs: int, places: int
) -> tuple[Chain, ...]:
    answers: dict[int, Chain] = {}

    async def ask_chain(number: int) -> None:
        answers[number] = tuple([await ask(client, question, logprobs) for question in chains[number]])

    async with full_batch(client, shape, places):
        await run_in_pool(ask_chain, range(len(chains)), places)
    return tuple(answers[number] for number in range(len(chains)))
