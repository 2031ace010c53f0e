"""The limits that SGLang derives where the command sets none, and the settings that would lower them."""

from collections.abc import Iterator

from arbor_profiler.engines.support.guards import (
    as_given,
    at_least,
    changed,
    chooses_devices,
    conflict,
    count,
    equals,
    is_set,
    is_unset,
    lowers,
)
from arbor_schemas.capacity import Guard
from arbor_schemas.settings import Condition, Settings
from arbor_schemas.survey import Survey

_GIB = 2**30
_REQUESTS = "--max-running-requests"
_CHUNK = "--chunked-prefill-size"
_BYTES_PER_CHUNK_TOKEN = 1.5 * 2**20
_MAX_CACHE_LOSS = 0.14  # of the device's memory
_SPECULATION = "--speculative-algorithm"
_GRAPH_SIZE_KEYS = ("--cuda-graph-max-bs-decode", "--cuda-graph-max-bs")  # the second is from before SGLang 1.0
_MOST_DERIVED_REQUESTS = 4096  # it takes 2,048 to 4,096, by the size of the cache
_REQUESTS_WITH_SPECULATION = 48


def derived_defaults(survey: Survey, tensor_size: int) -> Settings:
    chunk, _ = _batch_defaults(survey, tensor_size)
    return {_CHUNK: str(chunk)}


def facts(survey: Survey, tensor_size: int) -> Settings:
    settings = survey.settings
    requests = count(settings.get(_REQUESTS)) or (_REQUESTS_WITH_SPECULATION if _SPECULATION in settings else None)
    _, graph_size = _batch_defaults(survey, tensor_size)
    if requests:
        graph_size = max(1, requests // (count(settings.get("--attn-dp-size")) or 1))
    given_sizes = [size for key in _GRAPH_SIZE_KEYS if (size := count(settings.get(key)))]
    return {
        "max_seqs": str(requests or _MOST_DERIVED_REQUESTS),
        "graph_size": str(max(given_sizes, default=graph_size)),
    }


def guards(survey: Survey) -> Iterator[Guard]:
    settings = survey.settings
    yield at_least(settings, _REQUESTS, count(survey.facts["max_seqs"]), "limit on sequences")
    reason = f"lowers the limit on sequences to {_REQUESTS_WITH_SPECULATION}"
    yield lowers(reason, is_set(_SPECULATION), is_unset(_REQUESTS))
    yield as_given(settings, "--max-running-requests-cap", "limit on sequences")
    yield as_given(settings, "--max-queued-requests", "limit on the queue")
    yield as_given(settings, "--max-total-tokens", "size of the KV cache")
    yield from chooses_devices(settings, "--nnodes", "--enable-dp-attention")
    for algorithm in ("NGRAM", "STANDALONE"):
        yield conflict("turns off mixed chunks", equals(_SPECULATION, algorithm), is_set("--enable-mixed-chunk"))
    yield from _graph_guards(survey)
    if survey.hardware.kind != "cpu" and survey.hardware.memory:
        yield _chunk_guard(survey)


def _chunk_guard(survey: Survey) -> Guard:
    """Unless its share of memory is given, SGLang takes the activations of a larger chunk out of the KV cache."""
    default, _ = _batch_defaults(survey, 1)
    usual = max(default, count(survey.settings.get(_CHUNK)) or 0)
    largest = usual + int(_MAX_CACHE_LOSS * survey.hardware.memory / _BYTES_PER_CHUNK_TOKEN)
    too_large = Condition(key=_CHUNK, operator=">", value=str(largest))
    return lowers("shrinks the KV cache", too_large, is_unset("--mem-fraction-static"))


def _graph_guards(survey: Survey) -> Iterator[Guard]:
    settings = survey.settings
    for key in ("--disable-cuda-graph", "--disable-decode-cuda-graph", "--disable-prefill-cuda-graph"):
        yield lowers("turns off graphs", equals(key, True))
    for key in ("--cuda-graph-backend-decode", "--cuda-graph-backend-prefill"):
        yield lowers("turns off graphs", equals(key, "disabled"))
    yield lowers("runs fewer steps in graphs", is_set("--disable-cuda-graph-padding"))
    for key in _GRAPH_SIZE_KEYS:
        yield at_least(settings, key, count(survey.facts["graph_size"]), "largest graph")
    yield as_given(settings, "--cuda-graph-max-bs-prefill", "largest graph")
    for key in ("--cuda-graph-bs-decode", "--cuda-graph-bs-prefill"):
        yield lowers("may lower the largest graph", changed(settings, key))


def _batch_defaults(survey: Survey, tensor_size: int) -> tuple[int, int]:
    """The tokens in a chunk of prefill, and the largest batch that has a graph."""
    memory = survey.hardware.memory
    if survey.hardware.kind == "cpu" or not memory:
        return 4096, 160
    if memory < 20 * _GIB:
        return 2048, 8
    if memory < 60 * _GIB:
        return 4096, 128 if tensor_size < 4 else 160
    if memory < 160 * _GIB:
        return 8192, 256 if tensor_size < 4 else 512
    return 16384, 512
