"""The devices and models that there are, and how one host differs from another.

Each figure names its source. "Measured" is the table of vLLM 0.24 with Llama-3.1-8B on one L40S, from
vedanti02/vllm-optimization-bench. "Assumed" has no measurement behind it, and "planted" is a trap.
"""

import random
from dataclasses import dataclass
from typing import NamedTuple

GIB = 1 << 30


class Device(NamedTuple):
    """From the makers' data sheets."""

    name: str
    vendor: str
    capability: tuple[int, int]
    memory: int
    bandwidth: float  # bytes a second
    flops: float  # dense, at 16 bits
    link: float  # bytes a second to a neighbour, one way
    speedup: float  # of time, so that the default workload takes about 5 s

    def mig_slice(self):
        """The 3g profile: half of the memory, and three sevenths of the cores."""
        return self._replace(memory=self.memory // 2, bandwidth=self.bandwidth / 2, flops=self.flops * 3 / 7)


DEVICES = {
    "L40S": Device("NVIDIA L40S", "nvidia", (8, 9), 45 * GIB, 864e9, 362e12, 32e9, 7),
    "H100": Device("NVIDIA H100 80GB HBM3", "nvidia", (9, 0), 81559 << 20, 3350e9, 989e12, 450e9, 1.8),
    "MI300X": Device("AMD Instinct MI300X", "amd", (9, 4), 192 * GIB, 5300e9, 1307e12, 64e9, 1.6),
}


class Model(NamedTuple):
    """From each model's config.json."""

    parameters: float
    layers: int
    hidden: int
    heads: int
    kv_heads: int = 8
    head_size: int = 128
    context: int = 131072
    vocabulary: int = 128256
    bits: int = 16

    @property
    def weight_bytes(self):
        return int(self.parameters * self.bits / 8)


MODEL = "meta-llama/Llama-3.1-8B-Instruct"
MODELS = {
    MODEL: Model(8.03e9, 32, 4096, 32),
    "RedHatAI/Meta-Llama-3.1-8B-Instruct-FP8": Model(8.03e9, 32, 4096, 32, bits=8),
    "meta-llama/Llama-3.1-70B-Instruct": Model(70.6e9, 80, 8192, 64),
    "meta-llama/Llama-3.2-1B-Instruct": Model(1.24e9, 16, 2048, 32, head_size=64),
    "yuhuili/EAGLE3-LLaMA3.1-Instruct-8B": Model(0.42e9, 1, 4096, 32),
}

# What is wrong with the attention back end that rivals the default one.
TRAPS = ("none", "large_batches", "collapse")


@dataclass(frozen=True)
class World:
    """One host. Its seed fixes all but `device`, `speedup` and `compile_seconds`, which a test may choose."""

    seed: int
    device: Device
    speedup: float
    compile_seconds: float  # on the clock, for a first compile
    cpu: float  # the time of all work on the processor, against a fast one
    link_share: float  # of the link's bandwidth that an all-reduce reaches
    noise: float  # the standard deviation between launches, as a share
    ngram_acceptance: float  # of each drafted token
    model_acceptance: float
    trap: str
    rival_time: float  # of attention with the rival back end, against the default one
    weights_kl: float  # of 8-bit weights
    cache_kl: float  # of an 8-bit cache, past `long_context`
    long_context: int
    large_batch: int

    @classmethod
    def of(cls, seed, device=None, speedup=None, compile_seconds=1.0):
        rng = random.Random(f"host {seed}")
        chosen = DEVICES[device or ("L40S", "H100")[(seed + seed // 4) % 2]]
        trap = TRAPS[seed % len(TRAPS)]
        return cls(
            seed=seed,
            device=chosen,
            speedup=speedup or chosen.speedup,
            compile_seconds=compile_seconds,
            cpu=rng.uniform(1.0, 1.6),  # assumed
            link_share=rng.uniform(0.3, 0.7),  # assumed
            noise=rng.choice((0.0001, 0.0003, 0.0003, 0.0006, 0.0052)),  # measured: the five cells of six launches
            ngram_acceptance=rng.uniform(0.15, 0.3),  # measured: gains of 1.11 to 1.26 at 16 streams
            model_acceptance=rng.uniform(0.2, 0.45),  # measured: EAGLE-3 gains 0.93 to 1.46 at 16 streams
            trap=trap,
            rival_time=rng.uniform(0.8, 1.05) if trap == "none" else rng.uniform(0.45, 0.6),  # assumed; planted
            weights_kl=rng.uniform(0.011, 0.018),  # as reported for Qwen in FP8
            cache_kl=rng.uniform(0.03, 0.08),  # planted; llama.cpp's 4-bit cache has 0.033
            long_context=rng.randint(500, 900),  # planted
            large_batch=rng.randint(16, 24),  # planted
        )
