"""The requests of a launch. They follow from the seed alone, so both arms of a pair get the same."""

import hashlib
import random
from collections.abc import Container, Iterator, Sequence
from importlib.resources import files
from itertools import count, islice, pairwise
from os.path import commonprefix
from typing import NamedTuple

from arbor_profiler.errors import Fault
from arbor_schemas.datasets import Conversation
from arbor_schemas.spec import Workload

WORDS = (files(__package__) / "words.txt").read_text().split()  # common enough to be one token each
WARM_UP_TOKENS = 8
_DENSE = 2.5  # bytes a token, in code or numbers; prose has about 4
_TEMPLATE = 48  # tokens


class Prompt(NamedTuple):
    conversation: Conversation
    tokens: int  # to generate
    arrival: float = 0  # seconds into a run at a fixed rate
    shared: float = 0  # of its text, from the start, with another prompt of the launch


class Batch(NamedTuple):
    prompts: list[Prompt]
    concurrency: int | None


def plan(
    workload: Workload, seed: int, sweep: bool, dataset: Sequence[Conversation] = (), requests: int | None = None
) -> list[Batch]:
    """The workload's run, then the sweep's. With fewer `requests`, the former is the start of the full run."""
    sizes = [(max(workload.requests, requests or 0), workload.concurrency)]
    sizes += zip(workload.sweep_requests, workload.sweep, strict=True) if sweep else []
    own, batches, sent = _drawn(dataset, random.Random(f"{seed} dataset")), [], list[Prompt]()
    for run, (size, concurrency) in enumerate(sizes):
        draw = random.Random(f"{seed} run {run}")
        conversations = list(islice(own if dataset else _generated(workload, draw), size))
        batch = _paced(conversations, workload, draw)[: requests if run == 0 else None]
        batches.append(Batch(with_overlaps(batch, sent), concurrency))
        sent += batch
    return batches


def with_overlaps(batch: Sequence[Prompt], earlier: Sequence[Prompt] = ()) -> list[Prompt]:
    """Sets what each shares with the others, and with those sent `earlier`."""
    overlaps, marked = _overlaps([prompt.conversation.text for prompt in (*earlier, *batch)]), []
    for prompt in batch:
        text = prompt.conversation.text
        marked.append(prompt._replace(shared=overlaps.get(text, 0) / max(1, len(text))))
    return marked


def unlike(prompt: Prompt, seen: Container[str], draw: random.Random) -> Prompt:
    """Short prompts, and a dataset's duplicates, can come up twice."""
    while prompt.conversation.text in seen:
        prompt = prompt._replace(conversation=_behind_new_words(prompt.conversation, draw))
    return prompt


def fitting(dataset: Sequence[Conversation], room: int) -> tuple[Conversation, ...]:
    """A prompt that the original cannot hold would fail whichever launch happened to draw it."""
    if rows := tuple(row for row in dataset if len(row.text.encode()) / _DENSE + _TEMPLATE <= room):
        return rows
    raise Fault("error", "no prompt of workload.dataset is sure to fit in the server's context, with its output")


def _generated(workload: Workload, draw: random.Random) -> Iterator[Conversation]:
    shared, openings = draw.choices(WORDS, k=workload.shared_prefix), draw.sample(WORDS, len(WORDS))
    for number in count():
        # No two prompts start with the same two words, so a prefix cache finds only what is meant to be shared.
        lap, place = divmod(number, len(openings))
        opening = [openings[place], openings[(place + lap + 1) % len(openings)]]
        length = draw.randint(*workload.input_tokens)
        yield Conversation.of(" ".join([*shared, *opening, *draw.choices(WORDS, k=length)][:length]))


def _drawn(dataset: Sequence[Conversation], draw: random.Random) -> Iterator[Conversation]:
    """Each once. When they run out they come again behind two new words, or the repeats would hit the cache."""
    yield from draw.sample(dataset, len(dataset))
    while True:
        yield _behind_new_words(draw.choice(dataset), draw)


def _behind_new_words(conversation: Conversation, draw: random.Random) -> Conversation:
    first, *rest = conversation.messages
    opening = " ".join(draw.choices(WORDS, k=2))
    return Conversation(messages=(first.model_copy(update={"content": f"{opening}. {first.content}"}), *rest))


def _paced(conversations: list[Conversation], workload: Workload, draw: random.Random) -> list[Prompt]:
    prompts, arrival = [], 0.0
    for conversation in conversations:
        prompts.append(Prompt(conversation, draw.randint(*workload.output_tokens), arrival))
        arrival += draw.expovariate(workload.rate) if workload.rate else 0
    return prompts


def _overlaps(texts: list[str]) -> dict[str, int]:
    """The longest start that each text shares with another, which is one of its neighbours in order."""
    longest: dict[str, int] = {}
    for pair in pairwise(sorted(texts)):
        length = len(commonprefix(pair))  # noqa: RUF071 - these are not paths
        longest |= {text: max(length, longest.get(text, 0)) for text in pair}
    return longest


def warm_up(seed: int) -> Prompt:
    words = random.Random(f"{seed} warm-up").choices(WORDS, k=WARM_UP_TOKENS - 1)
    return Prompt(Conversation.of(" ".join(["Warm", *words])), 2)


def digest(prompts: list[Prompt]) -> str:
    return hashlib.sha256(repr([prompt[:2] for prompt in prompts]).encode()).hexdigest()[:16]
