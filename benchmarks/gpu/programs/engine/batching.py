"""Continuous batching with greedy sampling. Only the thread that calls `run` touches the device."""

from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import NamedTuple, NoReturn

from llama import SLOTS, Llama
from torch import Tensor


class Step(NamedTuple):
    token: int
    top: list[tuple[int, float]]  # the likeliest tokens and their logprobs, if they were asked for


@dataclass
class Request:
    tokens: list[int]  # the prompt, and then what has been generated
    remaining: int
    top_count: int
    steps: SimpleQueue[Step] = field(default_factory=SimpleQueue)


class Batcher:
    def __init__(self, model: Llama) -> None:
        self.waiting = SimpleQueue[Request]()
        self._model = model
        self._running: dict[int, Request] = {}  # by slot

    def run(self) -> NoReturn:
        while True:
            has_room = len(self._running) < SLOTS
            if not self._running or (has_room and not self.waiting.empty()):
                self._admit(self.waiting.get())
            else:
                self._decode()

    def _admit(self, request: Request) -> None:
        slot = min(set(range(SLOTS)) - self._running.keys())
        self._running[slot] = request
        logprobs = self._model.prefill(slot, request.tokens)
        self._emit(slot, int(logprobs.argmax()), logprobs)

    def _decode(self) -> None:
        sequences = [self._running[slot].tokens if slot in self._running else [0] for slot in range(SLOTS)]
        logprobs = self._model.decode([tokens[-1] for tokens in sequences], [len(tokens) - 1 for tokens in sequences])
        chosen = logprobs.argmax(-1).tolist()
        for slot in list(self._running):
            self._emit(slot, chosen[slot], logprobs[slot])

    def _emit(self, slot: int, token: int, logprobs: Tensor) -> None:
        request = self._running[slot]
        top = []
        if request.top_count:
            values, indices = logprobs.topk(request.top_count)
            top = list(zip(indices.tolist(), values.tolist(), strict=True))
        request.tokens.append(token)
        request.remaining -= 1
        request.steps.put(Step(token, top))
        if not request.remaining:
            del self._running[slot]
