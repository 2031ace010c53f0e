"""The pages are written by the library that vLLM and SGLang use."""

from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest

from arbor_profiler.load.engine_metrics import parse, summarize
from arbor_profiler.load.scraping import cache_tokens
from arbor_schemas.measurements import EngineMetrics


class Page:
    def __init__(self):
        self.registry = CollectorRegistry()
        self.metrics = {}

    def add(self, kind, name, value, **labels):
        if name not in self.metrics:
            self.metrics[name] = kind(name, "", list(labels), registry=self.registry)
        self.metrics[name].labels(**labels).inc(value)

    def scrape(self):
        return parse(generate_latest(self.registry))


@pytest.mark.parametrize("size", ["1600", "None"], ids=["in tokens", "in blocks"])
def test_vllms_engines_add_up_and_only_the_run_counts(size):
    page = Page()
    page.add(Counter, "vllm:num_preemptions", 50, engine=0)
    before = page.scrape()
    counters = {"num_preemptions": 2, "prefix_cache_hits": 10, "prefix_cache_queries": 40}
    counters |= {"spec_decode_num_accepted_tokens": 6, "spec_decode_num_draft_tokens": 10}
    gauges = {"num_requests_running": 6, "num_requests_waiting": 2, "num_requests_waiting_by_reason": 2}
    for engine in (0, 1):
        for name, value in counters.items():
            page.add(Counter, f"vllm:{name}", value, engine=engine)
        for name, value in gauges.items():
            page.add(Gauge, f"vllm:{name}", value, engine=engine)
        page.add(Gauge, "vllm:kv_cache_usage_perc", 0.5 + 0.4 * engine, engine=engine)
        cache = {"kv_cache_size_tokens": size, "num_gpu_blocks": 200, "block_size": 16}
        page.add(Gauge, "vllm:cache_config_info", 1, engine=engine, **cache)
    assert summarize(before, [page.scrape()], page.scrape(), requests=8) == EngineMetrics(
        cache_tokens=3200, cache_use=0.9, preemptions=0.5, queued=0.25, prefix_hits=0.25, draft_acceptance=0.6
    )


def test_sglangs_ranks_and_priorities_count_once():
    page = Page()
    for dp_rank, tp_rank in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        labels = {"dp_rank": dp_rank, "tp_rank": tp_rank, "priority": ""}
        gauges = {"max_total_num_tokens": 1000, "num_running_reqs": 3, "num_queue_reqs": 1, "token_usage": 0.3}
        for name, value in (gauges | {"spec_accept_rate": 0.7}).items():
            page.add(Gauge, f"sglang:{name}", value, **labels)
        page.add(Gauge, "sglang:num_queue_reqs", 1, **labels | {"priority": "0"})
    page.add(Counter, "sglang:prompt_tokens_total", 100, priority="0")
    page.add(Counter, "sglang:cached_tokens_total", 15, cache_source="device")
    page.add(Counter, "sglang:cached_tokens_total", 5, cache_source="host")
    assert summarize([], [page.scrape()], page.scrape(), requests=8) == EngineMetrics(
        cache_tokens=2000, cache_use=0.3, preemptions=0, queued=0.25, prefix_hits=0.2, draft_acceptance=0.7
    )


def test_a_damaged_or_foreign_page_gives_no_figures():
    page = parse(b'<html>\xff\nvllm:kv_cache_usage_perc NaN\nvllm:num_requests_running{a="\nsglang:token_usage x\nup 1')
    assert summarize(page, [page], page, requests=8) is None


@pytest.mark.parametrize(("page", "size"), [(b'{"max_total_num_tokens": 900, "dp_size": 2}', 1800), (b"[]", None)])
async def test_sglang_gives_its_caches_size_without_metrics(page, size):
    async def get(path):
        return {"/server_info": page}[path]

    assert await cache_tokens(SimpleNamespace(get=get), None) == size


def test_a_lost_last_page_gives_no_counts():
    page = parse(b"vllm:num_preemptions_total 9\nvllm:num_requests_running 1")
    assert summarize(page, [page], [], requests=8) == EngineMetrics(queued=0)
