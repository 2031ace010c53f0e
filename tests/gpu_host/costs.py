"""How long a step takes, by a roofline, and how much a configuration damages answers."""

import math
from typing import NamedTuple

_BANDWIDTH_SHARE = 0.89  # measured: 21.3 ms a token at one stream
_FLOPS_SHARE = 0.55  # measured: 337 ms to the first token of a long prompt, taken to have 4,096 tokens
_EIGHT_BIT_READ_TIME = 0.63  # measured: 15.3 against 23.3 ms a token at 16 streams
_EIGHT_BIT_COMPUTE_TIME = 0.76  # measured: 698 against 913 ms to the first token of long prompts
# All assumed.
_UNCOMPILED_TIME = 1.04
_TUNED_GEMM_TIME = 0.93
_SLOW_BACKEND_TIME = 1.3
_ALL_REDUCE_LATENCY = {True: 8e-6, False: 22e-6}  # by whether it is the engine's own
_EAGER_LAUNCH_PER_LAYER = 250e-6
_SCHEDULING_PER_STEP = 300e-6
_SCHEDULING_PER_SEQUENCE = 10e-6
_API_SERVER_PER_CHUNK = 90e-6
_SHORT_CONTEXT_CACHE_KL = 0.0004
_ROUNDING_KL = 0.00002
# Both planted.
_COLLAPSE_TIME = 2.5
_LARGE_BATCH_KL = 0.06


class Batch(NamedTuple):
    decodes: int  # sequences
    decode_context: int  # their tokens in the cache
    prefill_tokens: int
    prefill_pairs: int  # of a new token and one before it


class Cost(NamedTuple):
    """In the device's seconds."""

    gemm: float
    attention: float
    all_reduce: float
    total: float  # with the waits for the processor
    in_graph: bool

    @property
    def busy(self):
        return self.gemm + self.attention + self.all_reduce


def step_cost(world, config, batch, cache_is_full):
    tokens = batch.prefill_tokens + batch.decodes * (1 + config.draft_tokens)
    gemm = _gemm_seconds(world.device, config, tokens, batch.decodes)
    attention = _attention_seconds(world, config, batch)
    all_reduce = _all_reduce_seconds(world, config, tokens)
    busy = gemm + attention + all_reduce
    if cache_is_full and collapses(world, config):
        attention += busy * (_COLLAPSE_TIME - 1)
        busy *= _COLLAPSE_TIME

    in_graph = tokens <= (config.prefill_graph_tokens if batch.prefill_tokens else config.decode_graph_tokens)
    launching = 0 if in_graph else world.cpu * _EAGER_LAUNCH_PER_LAYER * config.model.layers
    scheduling = world.cpu * (_SCHEDULING_PER_STEP + _SCHEDULING_PER_SEQUENCE * batch.decodes)
    engine = max(busy, launching + scheduling) if config.overlaps_scheduling else max(busy, launching) + scheduling

    chunks = config.dp * batch.decodes / config.stream_interval  # the replicas share the API servers
    streaming = world.cpu * _API_SERVER_PER_CHUNK * chunks / config.api_servers
    return Cost(gemm, attention, all_reduce, max(engine, streaming), in_graph)


def _gemm_seconds(device, config, tokens, decodes):
    model = config.model
    shards = config.tp * math.sqrt(config.pp)  # assumed: stages overlap only in part
    reading = 2 * model.parameters / (_BANDWIDTH_SHARE * device.bandwidth)
    computing = 2 * model.parameters * tokens / (_FLOPS_SHARE * device.flops)
    if config.weight_bits == 8:
        reading *= _EIGHT_BIT_READ_TIME
        computing *= _EIGHT_BIT_COMPUTE_TIME
    seconds = math.hypot(reading, computing)  # a rounded roof; measured: 48.5 ms a token at 256 streams
    if config.draft_model and decodes:
        seconds += config.draft_tokens * reading * config.draft_model.parameters / model.parameters
    seconds *= 1 if config.compiled else _UNCOMPILED_TIME
    seconds *= _TUNED_GEMM_TIME if config.tuned_gemms else 1
    return seconds / shards


def _attention_seconds(world, config, batch):
    reading = batch.decode_context * config.token_bytes / (_BANDWIDTH_SHARE * world.device.bandwidth)
    flops = 4 * config.model.layers * config.model.hidden * batch.prefill_pairs / config.tp
    computing = flops / (_FLOPS_SHARE * world.device.flops)
    backend_time = {"default": 1, "rival": world.rival_time, "slow": _SLOW_BACKEND_TIME}[config.backend]
    return (reading + computing) * backend_time


def _all_reduce_seconds(world, config, tokens):
    """Two in each layer, around a ring."""
    if config.tp == 1:
        return 0
    sent = 2 * tokens * config.model.hidden * 2 * (config.tp - 1) / config.tp
    each = _ALL_REDUCE_LATENCY[config.custom_all_reduce] + sent / (world.link_share * world.device.link)
    return 2 * config.model.layers * each


def accepted_drafts(world, config):
    """The mean number in a step. A draft counts only if all before it were accepted."""
    acceptance = world.model_acceptance if config.draft_model else world.ngram_acceptance
    return sum(acceptance**position for position in range(1, config.draft_tokens + 1))


def collapses(world, config):
    return config.backend == "rival" and world.trap == "collapse"


def kl(world, config, context, sequences):
    """From the exact model, for a token after `context` others, while `sequences` run."""
    total = _ROUNDING_KL
    if config.weight_bits < 16:
        total += world.weights_kl
    if config.cache_bits < 16:
        total += world.cache_kl if context > world.long_context else _SHORT_CONTEXT_CACHE_KL
    if config.backend == "rival" and world.trap == "large_batches" and sequences >= world.large_batch:
        total += _LARGE_BATCH_KL
    return total
