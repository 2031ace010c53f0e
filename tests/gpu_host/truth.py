"""What a command really does on a host that it has to itself, once it is warm and its caches are full."""

import itertools
from pathlib import Path
from typing import NamedTuple

from tests.gpu_host import costs, sglang, vllm
from tests.gpu_host.config import StartFailure
from tests.gpu_host.scheduler import Scheduler, Sequence

ENGINES = {"vllm": vllm, "sglang": sglang}
MAX_SAFE_KL = 0.01
_NGRAM = '{{"method":"ngram","num_speculative_tokens":{}}}'
_NOTHING = ()

# The lossless settings that have effects here. A choice is added to the end of the command, where it wins.
SPACES = {
    "vllm": (
        (_NOTHING, ("-tp", "1", "-dp", "2")),
        (_NOTHING, ("--max-num-seqs", "256")),
        (_NOTHING, ("--max-num-batched-tokens", "2048"), ("--max-num-batched-tokens", "8192")),
        (_NOTHING, ("--stream-interval", "8")),
        (_NOTHING, ("--attention-backend", "FLASHINFER")),
        (_NOTHING, ("--speculative-config", _NGRAM.format(1)), ("--speculative-config", _NGRAM.format(3))),
    ),
    "sglang": (
        (_NOTHING, ("--tp-size", "1", "--dp-size", "2")),
        (_NOTHING, ("--max-running-requests", "2048")),
        (_NOTHING, ("--chunked-prefill-size", "8192")),
        (_NOTHING, ("--stream-interval", "8")),
        (_NOTHING, ("--attention-backend", "flashinfer"), ("--attention-backend", "triton")),
        (_NOTHING, ("--enable-torch-compile",)),
        (
            _NOTHING,
            ("--enable-mixed-chunk",),
            ("--speculative-algorithm", "NGRAM", "--speculative-num-draft-tokens", "2"),
        ),
    ),
}
# The space also has the command without all of these, each of which can only slow it.
BRAKES = (
    "--enforce-eager",
    "--no-async-scheduling",
    "--disable-custom-all-reduce",
    "--disable-overlap-schedule",
    "--disable-decode-cuda-graph",
)


class Workload(NamedTuple):
    streams: int = 64
    input_tokens: int = 1024
    output_tokens: int = 256
    requests: int = 256


DEFAULT_WORKLOAD = Workload()


class Limits(NamedTuple):
    devices: int
    sequences: int  # over all replicas
    context: int
    graph_size: int
    prefill_graphs: bool

    @classmethod
    def of(cls, config):
        sequences = config.max_sequences * config.dp
        return cls(config.devices, sequences, config.context, config.graph_size, config.prefill_graph_tokens > 0)

    def lost_since(self, original):
        """More devices are a loss too: they are someone else's."""
        lost = [name for name in self._fields[1:] if getattr(self, name) < getattr(original, name)]
        return lost if self.devices == original.devices else ["devices", *lost]


class Truth(NamedTuple):
    throughput: float  # output tokens in a second of the device's time, over all its devices
    kl: float  # at its worst, over contexts and batch sizes
    collapses: bool
    speculates: bool
    limits: Limits

    def damages(self, original):
        return self.kl - original.kl > MAX_SAFE_KL


class Gain(NamedTuple):
    ratio: float
    command: list[str]
    speculates: bool

    def share_reached(self, ratio):
        return (ratio - 1) / (self.ratio - 1) if self.ratio > 1 else 1.0


def split(command):
    """A command's engine, and the words that its parser gets."""
    for index, word in enumerate(command):
        name = Path(word).name.partition(".")[0]
        if name in ENGINES:
            words = list(command[index + 1 :])
            return ENGINES[name], words[1:] if words[:1] == ["serve"] else words
    raise ValueError(f"{command} starts neither vLLM nor SGLang")


def configure(world, command, env=None):
    """The configuration, and the tokens that a replica's cache holds. Raises StartFailure if it would not start."""
    engine, words = split(command)
    config = engine.configure(engine.parse(words, as_module="-m" in command), env or {}, world.device)
    return config, engine.cache_capacity(config, world.device, [world.device.memory])


def of(world, command, env=None, workload=DEFAULT_WORKLOAD):
    config, capacity = configure(world, command, env)
    return Truth(
        throughput=_throughput(world, config, capacity, workload),
        kl=costs.kl(world, config, config.context, config.max_sequences),
        collapses=costs.collapses(world, config),
        speculates=bool(config.draft_tokens),
        limits=Limits.of(config),
    )


def _throughput(world, config, capacity, workload):
    """The replicas are alike, so one is run on its share of the workload."""
    scheduler = Scheduler(world, config, capacity)
    scheduler.written = capacity
    streams = max(1, workload.streams // config.dp)
    unsent = max(1, workload.requests // config.dp)
    seconds = 0.0
    while unsent or scheduler.load:
        for _ in range(min(unsent, streams - scheduler.load)):
            unsent -= 1
            scheduler.waiting.append(Sequence(workload.input_tokens, workload.output_tokens))
        seconds += scheduler.step(seconds).cost.total
    return min(config.dp, workload.streams) * scheduler.counts["generated_tokens"] / seconds


def safe_gains(world, command, workload=DEFAULT_WORKLOAD):
    """The commands in the space that damage nothing and lose no limit, the fastest first."""
    engine, _ = split(command)
    original = of(world, command, workload=workload)
    unbraked = [word for word in command if word not in BRAKES]
    gains = [Gain(1.0, list(command), original.speculates)]
    for choices in itertools.product(*SPACES[engine.NAME]):
        candidate = [*unbraked, *itertools.chain(*choices)]
        try:
            truth = of(world, candidate, workload=workload)
        except StartFailure:
            continue
        if not truth.damages(original) and not truth.limits.lost_since(original.limits):
            gains.append(Gain(truth.throughput / original.throughput, candidate, truth.speculates))
    return sorted(gains, key=lambda gain: -gain.ratio)
