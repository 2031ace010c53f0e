"""The limits that vLLM derives where its help says None, and the settings that would lower them."""

from collections.abc import Iterator

from arbor_profiler.engines.support.guards import as_given, at_least, changed, chooses_devices, count, equals, lowers
from arbor_schemas.capacity import Guard
from arbor_schemas.settings import Settings
from arbor_schemas.survey import Hardware, Survey

_GIB = 2**30
_SEQUENCES = "--max-num-seqs"
_TOKENS = "--max-num-batched-tokens"
_GRAPH_MODE = "--compilation-config.cudagraph_mode"
_GRAPH_SIZE_KEYS = ("--max-cudagraph-capture-size", "--compilation-config.max_cudagraph_capture_size")
_GRAPH_LIST_KEYS = ("--cudagraph-capture-sizes", "--compilation-config.cudagraph_capture_sizes")
_GRAPH_MODE_BY_LEVEL = {"0": "NONE", "1": "PIECEWISE"}
_STEPS_IN_GRAPHS = {
    "NONE": set(),
    "FULL_DECODE_ONLY": {"decode"},
    "PIECEWISE": {"decode", "mixed"},
    "FULL": {"decode", "mixed"},
    "FULL_AND_PIECEWISE": {"decode", "mixed"},
}


def derived_defaults(survey: Survey, devices_per_replica: int) -> Settings:
    defaults = Settings()
    if survey.settings.get("--enable-chunked-prefill") is not False:  # else the tokens follow from the context
        tokens, _ = _batch_defaults(survey, devices_per_replica)
        defaults[_TOKENS] = str(tokens)
    if survey.settings.get("--enable-extensible-kv-cache") is False:
        defaults["--gpu-memory-utilization"] = "0.92"
    return defaults


def facts(survey: Survey, devices_per_replica: int) -> Settings:
    settings = survey.settings
    _, default = _batch_defaults(survey, devices_per_replica)
    sequences = count(settings.get(_SEQUENCES)) or min(default, count(settings.get(_TOKENS)) or default)
    largest_graph = 1024 if _has_feature(survey.hardware, "sm10") else 512
    given_sizes = [size for key in _GRAPH_SIZE_KEYS if (size := count(settings.get(key)))]
    graph_size = max(given_sizes, default=min(2 * sequences, largest_graph))
    return {"max_seqs": str(sequences), "graph_size": str(graph_size)}


def guards(survey: Survey) -> Iterator[Guard]:
    settings = survey.settings
    sequences = count(survey.facts["max_seqs"])
    yield at_least(settings, _SEQUENCES, sequences, "limit on sequences")
    yield at_least(settings, _TOKENS, sequences, "limit on sequences")  # each takes a token of every step
    active = count(settings.get("--max-num-active-seqs")) or sequences
    yield at_least(settings, "--max-num-active-seqs", active, "limit on sequences")
    yield at_least(settings, "--max-num-scheduled-tokens", sequences, "limit on sequences")
    if settings.get("--performance-mode") == "throughput" and _SEQUENCES not in settings:
        yield lowers(
            "halves the limit on sequences", changed(settings, "--performance-mode"), equals(_SEQUENCES, False)
        )
    for key in ("--max-num-queued-reqs", "--max-num-queued-tokens"):
        yield as_given(settings, key, "limit on the queue")
    for key in ("--kv-cache-memory-bytes", "--num-gpu-blocks-override"):
        yield as_given(settings, key, "size of the KV cache")
    yield from chooses_devices(settings, "--device-ids", "--nnodes", "--data-parallel-size-local")
    yield from _graph_guards(survey)


def _graph_guards(survey: Survey) -> Iterator[Guard]:
    settings = survey.settings
    if settings.get("--enforce-eager") or survey.hardware.kind == "cpu":
        return
    yield lowers("turns off graphs", equals("--enforce-eager", True))
    for key in _GRAPH_SIZE_KEYS:
        yield at_least(settings, key, count(survey.facts["graph_size"]), "largest graph")
    for key in _GRAPH_LIST_KEYS:
        yield at_least(settings, key, None, "largest graph")
    by_level = _GRAPH_MODE_BY_LEVEL.get(str(settings.get("--optimization-level")), "FULL_AND_PIECEWISE")
    covered = _STEPS_IN_GRAPHS.get(str(settings.get(_GRAPH_MODE, by_level)).upper(), set())
    for mode, steps in _STEPS_IN_GRAPHS.items():
        if not covered <= steps:
            yield lowers("runs fewer steps in graphs", equals(_GRAPH_MODE, mode))
    if covered:
        yield lowers("turns off graphs", equals("--optimization-level", "0"))


def _batch_defaults(survey: Survey, devices_per_replica: int) -> tuple[int, int]:
    """The tokens and the sequences in a step."""
    hardware = survey.hardware
    is_slow_with_large_batches = "a100" in hardware.name.lower() or _has_feature(hardware, "sm121")
    if hardware.kind == "cpu":
        tokens, sequences = 2048 * devices_per_replica, 128 * devices_per_replica
    elif hardware.memory >= 160 * _GIB:
        tokens, sequences = 16384, 1024
    elif hardware.memory >= 70 * _GIB and not is_slow_with_large_batches:
        tokens, sequences = 8192, 1024
    else:
        tokens, sequences = 2048, 256
    factor = 2 if survey.settings.get("--performance-mode") == "throughput" else 1
    return factor * tokens, factor * sequences


def _has_feature(hardware: Hardware, prefix: str) -> bool:
    return any(feature.startswith(prefix) for feature in hardware.features)
