"""One replica's continuous batching. It has no clock, so the live server and the truth share it."""

from collections import Counter, OrderedDict, deque
from dataclasses import dataclass
from typing import NamedTuple

from tests.gpu_host import costs

BLOCK_TOKENS = 64


@dataclass(eq=False, slots=True)
class Sequence:
    prompt: int
    wanted: int
    arrival: float = 0
    blocks: tuple[int, ...] = ()  # the hashes of the prompt's whole blocks
    reply: object = None
    generated: int = 0
    unread: int = 0  # tokens still to prefill
    cached: int = 0
    credit: float = 0  # towards the next accepted draft
    started: float | None = None
    first_token: float = 0


class Step(NamedTuple):
    cost: costs.Cost
    batch: costs.Batch
    outputs: list[tuple[Sequence, int]]  # with the number of new tokens
    running: int


class Scheduler:
    def __init__(self, world, config, capacity):
        self.world = world
        self.config = config
        self.capacity = capacity
        self.accepted_drafts = costs.accepted_drafts(world, config)
        self.waiting = deque()
        self.running = []
        self.used = 0
        self.written = 0  # tokens since the start; finished ones stay in the cache until it is full
        self.blocks = OrderedDict()
        self.counts = Counter()

    @property
    def load(self):
        return len(self.waiting) + len(self.running)

    def abort(self, sequence):
        if sequence in self.running:
            self._release(sequence)
        elif sequence in self.waiting:
            self.waiting.remove(sequence)

    def step(self, now):
        """Runs one step on what had arrived by `now`."""
        config = self.config
        self._preempt()
        decoding = [sequence for sequence in self.running if not sequence.unread]
        if config.mixes_prefill:
            decoding = decoding[: config.batch_tokens // (1 + config.draft_tokens)]
            chunks = self._chunks(config.batch_tokens - len(decoding) * (1 + config.draft_tokens), now)
        else:
            chunks = self._chunks(config.batch_tokens, now)
            decoding = [] if chunks else decoding
        batch = costs.Batch(
            decodes=len(decoding),
            decode_context=sum([sequence.prompt + sequence.generated for sequence in decoding]),
            prefill_tokens=sum([size for _, size in chunks]),
            prefill_pairs=sum([size * (s.prompt + s.generated - s.unread + size // 2) for s, size in chunks]),
        )
        cost = costs.step_cost(self.world, config, batch, self.written >= self.capacity)
        running = len(self.running)
        outputs = self._decode(decoding) + self._prefill(chunks)
        self._advance(outputs)
        return Step(cost, batch, outputs, running)

    def _preempt(self):
        """The newest sequence gives way, and is read again later."""
        while len(self.running) > 1 and self.used + len(self.running) > self.capacity:
            sequence = self.running[-1]
            self._release(sequence)
            self.waiting.appendleft(sequence)
            self.counts["preemptions"] += 1

    def _chunks(self, budget, now):
        reading = deque([sequence for sequence in self.running if sequence.unread])
        chunks = []
        while budget > 0 and (reading or self._can_admit(now)):
            sequence = reading.popleft() if reading else self._admit(now)
            size = min(budget, sequence.unread)
            chunks.append((sequence, size))
            budget -= size
        return chunks

    def _can_admit(self, now):
        if not self.waiting or len(self.running) >= self.config.max_sequences:
            return False
        first = self.waiting[0]
        has_room = self.used + len(self.running) + first.prompt + first.generated < self.capacity
        return first.arrival <= now and has_room

    def _admit(self, now):
        sequence = self.waiting.popleft()
        hits = self._cached_tokens(sequence)
        if sequence.started is None:
            sequence.started = now
            sequence.cached = hits
            self.counts.update(prompt_tokens=sequence.prompt, cached_tokens=hits)
        sequence.unread = sequence.prompt + sequence.generated - hits
        self.used += sequence.prompt + sequence.generated
        self.written += sequence.unread
        self.running.append(sequence)
        return sequence

    def _cached_tokens(self, sequence):
        hits = 0
        for block in sequence.blocks:
            if block not in self.blocks:
                break
            hits += BLOCK_TOKENS
        return min(hits, sequence.prompt - 1)

    def _decode(self, decoding):
        if not self.config.draft_tokens:
            return [(sequence, 1) for sequence in decoding]
        outputs = []
        for sequence in decoding:
            accepted, sequence.credit = divmod(sequence.credit + self.accepted_drafts, 1)
            outputs.append((sequence, min(1 + int(accepted), sequence.wanted - sequence.generated)))
        self.counts["drafts"] += len(outputs)
        self.counts["accepted_drafts"] += sum([count - 1 for _, count in outputs])
        return outputs

    def _prefill(self, chunks):
        outputs = []
        for sequence, size in chunks:
            sequence.unread -= size
            if not sequence.unread:
                self._remember(sequence.blocks)
                outputs.append((sequence, 1))
        return outputs

    def _remember(self, blocks):
        if not self.config.prefix_caching:
            return
        for block in blocks:
            self.blocks[block] = None
            self.blocks.move_to_end(block)
        while len(self.blocks) * BLOCK_TOKENS > self.capacity:
            self.blocks.popitem(last=False)

    def _advance(self, outputs):
        tokens = 0
        for sequence, count in outputs:
            sequence.generated += count
            tokens += count
            if sequence.generated == sequence.wanted:
                self._release(sequence)
        self.used += tokens
        self.written += tokens
        self.counts["generated_tokens"] += tokens

    def _release(self, sequence):
        self.running.remove(sequence)
        self.used -= sequence.prompt + sequence.generated
