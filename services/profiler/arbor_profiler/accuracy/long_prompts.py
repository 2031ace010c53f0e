"""Prompts as long as the workload's longest request: a few long texts, each with several short endings.

A prefix cache reads each text once. An ending is new to its text, since a model copies what it has already seen with
a confidence that damage hardly moves.
"""

import math
import random
import re
from collections.abc import Iterator
from itertools import cycle

from arbor_profiler.accuracy.corpus import PARAGRAPHS, PASSAGES
from arbor_profiler.accuracy.predictions import Chain, Continuation, ask
from arbor_profiler.accuracy.shape import ProbeShape
from arbor_profiler.load.client import Client, Refused

_SHORT_TOKENS = 96  # up to here the short prompts stand for the workload
_DECODE_TOKENS = 20
_RECALL_TOKENS = 6  # few, since they are easy and would dilute the rest
_ENDING_CHARACTERS = 64
_ENDING_TOKENS = 40  # the most that so many characters of a passage take
_PREFILL_BUDGET = 128_000  # tokens in all, which a server without a prefix cache has to read
_MIN_ENDINGS, _MAX_ENDINGS = 3, 6  # of each text

_BYTES_PER_TOKEN = 3  # a first guess, low so that the text fits; prose has about 4
_FIT_TOLERANCE = 0.02
_MAX_FITS = 8

# Each text opens with one of these, so that it shares no prefix with a timed prompt. One ending asks for the rest of
# it again, which only a server that still attends to the start can give.
_OPENINGS = (
    ("The key to the store room is kept", " behind a blue clock in the attic."),
    ("The name of the captain's parrot was", " Admiral Biscuit the Third."),
)


async def long_questions(client: Client, shape: ProbeShape) -> list[Chain]:
    """Empty for a workload of short requests. Only the server can count tokens, so it is asked."""
    longest = await _longest_request(client, shape)
    if longest <= _SHORT_TOKENS:
        return []
    # Where the context is unknown, only the workload's own length is sure to fit.
    room = (shape.context or longest) - _ENDING_TOKENS - _DECODE_TOKENS
    tokens = min(math.ceil((longest - _DECODE_TOKENS) / (1 - _FIT_TOLERANCE)), room)
    endings = min(max(_PREFILL_BUDGET // (longest * len(_OPENINGS)), _MIN_ENDINGS), _MAX_ENDINGS)
    texts = [await _fitted_text(client, shape, number, tokens) for number in range(len(_OPENINGS))]
    return [_chain(text, number, endings, shape) for number, text in enumerate(texts)]


async def _longest_request(client: Client, shape: ProbeShape) -> int:
    prompt_tokens = shape.input_tokens[1]
    if shape.dataset:
        row = _longest_rows(shape)[0]
        prompt_tokens = await _count_tokens(client, f"Note: {row}") or _guess_tokens(row)
    longest = prompt_tokens + shape.output_tokens[1]
    return min(longest, shape.context or longest)


def _chain(text: str, number: int, endings: int, shape: ProbeShape) -> Chain:
    cue, _ = _OPENINGS[number]
    questions = [Continuation(prompt=f"{text}\n\n{cue}", asked=_RECALL_TOKENS)]
    if shape.dataset:
        questions.append(Continuation(prompt=text, asked=_DECODE_TOKENS))
    for passage in PASSAGES[number :: len(_OPENINGS)]:
        ending = _cut(passage, _ENDING_CHARACTERS)
        questions.append(Continuation(prompt=f"{text}\n\n{ending}", asked=_DECODE_TOKENS))
    return tuple(questions[:endings])


async def _fitted_text(client: Client, shape: ProbeShape, number: int, tokens: int) -> str:
    """A text of nearly this many tokens, and no more."""
    best = _text(shape, number, 0)
    sample = _text(shape, number, tokens)
    characters = len(sample) * tokens // _guess_tokens(sample)
    too_many = math.inf
    for _ in range(_MAX_FITS):
        text = _text(shape, number, characters)
        count = await _count_tokens(client, text)
        if count is None or count > tokens:
            too_many = characters
        else:
            best = max(best, text, key=len)
            if count >= tokens * (1 - _FIT_TOLERANCE):
                break
        if count is not None:
            characters = int(characters * tokens * (1 - _FIT_TOLERANCE / 2) / count)
        if characters >= too_many:
            characters = int(len(best) + too_many) // 2
    return best


def _text(shape: ProbeShape, number: int, characters: int) -> str:
    """The opening is never cut. A longer text starts with every shorter one, so a prefix cache makes fitting cheap."""
    opening = "".join(_OPENINGS[number])
    pieces = _pieces(shape, number)
    parts = [opening]
    length = len(opening)
    while length <= characters:
        parts.append(f"\n\n{next(pieces)}")
        length += len(parts[-1])
    return max(opening, _cut("".join(parts), characters), key=len)


def _pieces(shape: ProbeShape, number: int) -> Iterator[str]:
    """The user's prompts, longest first, or else our paragraphs in ever new orders."""
    if shape.dataset:
        rows = _longest_rows(shape)
        yield from cycle(rows[number:] + rows[:number])
    rng = random.Random(number)
    while True:
        yield from rng.sample(PARAGRAPHS, len(PARAGRAPHS))


def _longest_rows(shape: ProbeShape) -> list[str]:
    return sorted((row.text for row in shape.dataset), key=_guess_tokens, reverse=True)


def _cut(text: str, characters: int) -> str:
    """At the end of a word, where the script has words."""
    if len(text) <= characters:
        return text
    start = max(0, characters - 20)
    gaps = [gap.start() for gap in re.finditer(r"\s+", text[start : characters + 1])]
    return text[: start + gaps[-1] if gaps else characters]


async def _count_tokens(client: Client, text: str) -> int | None:
    """None if the server refuses the text, as it does one that is too long."""
    try:
        answer = await ask(client, Continuation(prompt=text, asked=1), logprobs=0)
    except Refused:
        return None
    return answer.prompt_tokens or _guess_tokens(text)


def _guess_tokens(text: str) -> int:
    return max(1, len(text.encode()) // _BYTES_PER_TOKEN)
