"""Generated requests. They follow from the seed alone, so both arms of a pair get the same."""

import hashlib
import random
from importlib.resources import files
from typing import NamedTuple

from arbor_schemas.spec import Workload

WORDS = (files(__package__) / "data/words.txt").read_text().split()  # common enough to be one token each


class Prompt(NamedTuple):
    text: str
    tokens: int  # to generate
    arrival: float = 0  # seconds into a run at a fixed rate


def generate(workload: Workload, seed: int, run: int, count: int) -> list[Prompt]:
    draw = random.Random(f"{seed} run {run}")
    shared, openings = draw.choices(WORDS, k=workload.shared_prefix), draw.sample(WORDS, len(WORDS))
    prompts, arrival = [], 0.0
    for number in range(count):
        # No two prompts start with the same two words, so a prefix cache finds only what is meant to be shared.
        lap, place = divmod(number, len(openings))
        opening = [openings[place], openings[(place + lap + 1) % len(openings)]]
        length = draw.randint(*workload.input_tokens)
        words = [*shared, *opening, *draw.choices(WORDS, k=length)][:length]
        prompts.append(Prompt(" ".join(words), draw.randint(*workload.output_tokens), arrival))
        arrival += draw.expovariate(workload.rate) if workload.rate else 0
    return prompts


def warm_up(seed: int) -> Prompt:
    return Prompt(" ".join(["Warm", *random.Random(f"{seed} warm-up").choices(WORDS, k=7)]), 2)


def digest(prompts: list[Prompt]) -> str:
    return hashlib.sha256(repr([prompt[:2] for prompt in prompts]).encode()).hexdigest()[:16]
