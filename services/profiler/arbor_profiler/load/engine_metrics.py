"""What the Prometheus metrics of vLLM, SGLang and llama.cpp say about a run. Their names tell the engines apart."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from arbor_schemas.measurements import EngineMetrics

_RUNNING = ("vllm:num_requests_running", "sglang:num_running_reqs", "llamacpp:requests_processing")
_WAITING = ("vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred")
_CACHE_USE = (
    "vllm:kv_cache_usage_perc",
    "vllm:gpu_cache_usage_perc",  # in older releases
    "sglang:token_usage",
    "llamacpp:kv_cache_usage_ratio",  # in older releases
)
_PREEMPTIONS = ("vllm:num_preemptions_total", "sglang:num_retracted_requests_total")
_PREFIX_HITS = ("vllm:prefix_cache_hits_total", "sglang:cached_tokens_total")
_PREFIX_QUERIES = ("vllm:prefix_cache_queries_total", "sglang:prompt_tokens_total")
_ACCEPTED = ("vllm:spec_decode_num_accepted_tokens_total",)
_DRAFTED = ("vllm:spec_decode_num_draft_tokens_total",)
_ACCEPTANCE = ("sglang:spec_accept_rate",)
_VLLM_CACHE = ("vllm:cache_config_info",)
_SGLANG_CACHE = ("sglang:max_total_num_tokens",)
_NAMES = (
    *_RUNNING, *_WAITING, *_CACHE_USE, *_PREEMPTIONS, *_PREFIX_HITS, *_PREFIX_QUERIES, *_ACCEPTED, *_DRAFTED,
    *_ACCEPTANCE, *_VLLM_CACHE, *_SGLANG_CACHE,
)  # fmt: skip

_REPLICA_LABELS = ("engine", "dp_rank")  # each replica has requests and a cache of its own
_RANK_LABELS = ("tp_rank", "pp_rank", "moe_ep_rank")  # the ranks of a replica repeat its figures


class Series(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


Scrape = Sequence[Series]


def parse(page: bytes) -> Scrape:
    """The series that matter here. A line that cannot be read counts as absent."""
    lines = [line for line in page.decode(errors="replace").splitlines() if line.startswith(_NAMES)]
    return [series for line in lines for series in _parse_line(line)]


def _parse_line(line: str) -> list[Series]:
    with suppress(ValueError, IndexError):
        samples = [sample for family in text_string_to_metric_families(line) for sample in family.samples]
        return [Series(each.name, each.labels, each.value) for each in samples if 0 <= each.value < math.inf]
    return []


def summarize(before: Scrape, during: Sequence[Scrape], after: Scrape, requests: int) -> EngineMetrics | None:
    """Counters count from `before` to `after`; gauges count only under load. None if no figure is known."""

    def increase(names: Sequence[str]) -> float:
        return max(0, _total(after, names) - _total(before, names))

    waiting = sum(_total(scrape, _WAITING) for scrape in during)
    running = sum(_total(scrape, _RUNNING) for scrape in during)
    counts_preemptions = _select(after, (*_PREEMPTIONS, *_SGLANG_CACHE))  # SGLang's counter appears with the first
    cache_use = max((series.value for scrape in during for series in _select(scrape, _CACHE_USE)), default=None)
    acceptance = _share(increase(_ACCEPTED), increase(_DRAFTED))
    found = EngineMetrics(
        cache_tokens=_cache_tokens(after or before),
        cache_use=None if cache_use is None else _share(cache_use, 1),
        preemptions=round(increase(_PREEMPTIONS) / requests, 4) if counts_preemptions and requests else None,
        queued=_share(waiting, waiting + running),
        prefix_hits=_share(increase(_PREFIX_HITS), increase(_PREFIX_QUERIES)),
        draft_acceptance=_mean_acceptance(during) if acceptance is None else acceptance,
    )
    return None if found == EngineMetrics() else found


def _select(scrape: Scrape, names: Sequence[str]) -> list[Series]:
    return [series for series in scrape if series.name in names]


def _total(scrape: Scrape, names: Sequence[str]) -> float:
    """Summed over the replicas, with each counted once however many ranks report it."""
    replicas: dict[object, dict[object, float]] = defaultdict(lambda: defaultdict(float))
    for series in _without_breakdown(_select(scrape, names)):
        replica = tuple(map(series.labels.get, _REPLICA_LABELS))
        rank = tuple(map(series.labels.get, _RANK_LABELS))
        replicas[replica][rank] += series.value
    return sum(max(ranks.values()) for ranks in replicas.values())


def _without_breakdown(found: list[Series]) -> list[Series]:
    """SGLang gives a queue's total under an empty priority, and then its parts. Its counters have only parts."""
    return [series for series in found if series.name.endswith("_total") or not series.labels.get("priority")]


def _share(part: float, whole: float) -> float | None:
    return round(min(1, part / whole), 4) if whole else None


def _mean_acceptance(during: Sequence[Scrape]) -> float | None:
    """SGLang's gauge is zero where nothing was drafted."""
    rates = [series.value for scrape in during for series in _select(scrape, _ACCEPTANCE) if series.value]
    return _share(fmean(rates), 1) if rates else None


def _cache_tokens(scrape: Scrape) -> int | None:
    engines = [series.labels for series in _select(scrape, _VLLM_CACHE)]
    if not engines:
        return int(_total(scrape, _SGLANG_CACHE)) or None
    tokens = sum(_number(labels, "kv_cache_size_tokens") for labels in engines)
    # Older releases give only the blocks, already summed over the engines.
    return tokens or _number(engines[0], "num_gpu_blocks") * _number(engines[0], "block_size") or None


def _number(labels: dict[str, str], name: str) -> int:
    text = labels.get(name, "")
    return int(text) if text.isdecimal() else 0
