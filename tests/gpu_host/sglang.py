"""What is particular to SGLang: its defaults, checks, log lines and metrics."""

import argparse
import os
import time

from tests.gpu_host import arguments, metrics
from tests.gpu_host import config as shared
from tests.gpu_host.config import Config, StartFailure
from tests.gpu_host.world import GIB

NAME = "sglang"
VERSION = "1.0.1"
VARIABLES_FILE = "srt/environ.py"
MODULE = "launch_server.py"
CACHE_VARIABLE = "SGLANG_CACHE_DIR"
HEALTH_SECONDS = 1
COMPILE_LINE = None  # only its cache grows
_BACKENDS = {  # by compute capability: the default, its rival, and the slow ones
    (8, 9): ("flashinfer", "triton", ("torch_native", "flex_attention")),
    (9, 0): ("fa3", "flashinfer", ("triton", "fa4", "torch_native", "flex_attention")),
    (9, 4): ("aiter", "triton", ("wave", "torch_native")),
}
_MAX_SEQUENCES = 2048  # the least that the engine derives
_MAX_SPECULATING_SEQUENCES = 48


def parse(words, as_module=False):
    parser = argparse.ArgumentParser("sglang serve")
    arguments.add_flags(parser, NAME)
    options = parser.parse_args(arguments.with_config_file(words))
    if not options.model_path:
        parser.error("the following arguments are required: --model-path/--model")
    options.served_name = options.served_model_name or options.model_path
    options.keys = [options.api_key] if options.api_key else []
    options.has_metrics = options.enable_metrics
    options.reports_cached_tokens = options.enable_cache_report
    options.max_logprobs = None
    options.can_profile = True
    options.trace_folder = os.environ.get("SGLANG_TORCH_PROFILER_DIR", "/tmp")
    return options


def configure(options, env, device):
    model = shared.find_model(options.model_path)
    if model.heads % options.tp_size:
        raise StartFailure("", "AssertionError")
    draft_tokens, draft_model = _speculation(options)
    chunk, graph_size = _defaults_by_memory(device, options.tp_size)
    chunk = options.chunked_prefill_size or chunk
    graph_size = options.cuda_graph_max_bs_decode or max(options.cuda_graph_bs_decode or [graph_size])
    if options.disable_decode_cuda_graph or options.cuda_graph_backend_decode == "disabled":
        graph_size = 0
    lacks_prefill_graphs = options.disable_prefill_cuda_graph or options.cuda_graph_backend_prefill == "disabled"
    batch_tokens = chunk if chunk > 0 else options.max_prefill_tokens
    reserved = (2.5 * GIB + 1.5 * batch_tokens * (1 << 20) + 2 * graph_size * (1 << 20)) / device.memory
    has_tuned_gemms = "1" in (env.get("SGLANG_USE_AITER"), env.get("PYTORCH_TUNABLEOP_ENABLED"))
    backend = options.decode_attention_backend or options.attention_backend
    return Config(
        model=model,
        tp=options.tp_size,
        pp=options.pp_size,
        dp=options.dp_size,
        memory_share=options.mem_fraction_static or round(1 - reserved, 3),
        context=options.context_length or model.context,
        max_sequences=options.max_running_requests or (_MAX_SPECULATING_SEQUENCES if draft_tokens else _MAX_SEQUENCES),
        batch_tokens=batch_tokens,
        mixes_prefill=options.enable_mixed_chunk and not (draft_tokens and not draft_model),
        graph_size=graph_size,
        decode_graph_tokens=graph_size * (1 + draft_tokens),
        prefill_graph_tokens=0 if lacks_prefill_graphs else options.cuda_graph_max_bs_prefill or batch_tokens,
        compiled=options.enable_torch_compile,
        overlaps_scheduling=not options.disable_overlap_schedule and options.pp_size == 1,
        custom_all_reduce=not options.disable_custom_all_reduce,
        backend=shared.backend_role(backend, *_BACKENDS[device.capability]),
        tuned_gemms=has_tuned_gemms and device.vendor == "amd",
        weight_bits=shared.weight_bits(model, options.quantization),
        cache_bits=shared.cache_bits(options.kv_cache_dtype),
        prefix_caching=not options.disable_radix_cache,
        api_servers=options.tokenizer_worker_num,
        stream_interval=options.stream_interval,
        draft_tokens=draft_tokens,
        draft_model=draft_model,
        max_cache_tokens=options.max_total_tokens,
    )


def _speculation(options):
    """SGLang counts the last accepted token among its draft tokens."""
    if not options.speculative_algorithm:
        return 0, None
    if options.speculative_algorithm.upper() == "NGRAM":
        return (options.speculative_num_draft_tokens or 12) - 1, None
    if not options.speculative_draft_model_path:
        raise StartFailure(f"{options.speculative_algorithm} requires --speculative-draft-model-path")
    return (options.speculative_num_draft_tokens or 4) - 1, shared.find_model(options.speculative_draft_model_path)


def _defaults_by_memory(device, tp):
    """The prefill chunk, and the largest decode graph."""
    if device.memory < 60 * GIB:
        return 4096, 128 if tp < 4 else 160
    if device.memory < 160 * GIB:
        return 8192, 256 if tp < 4 else 512
    return 16384, 512


def too_few_devices(config, visible):
    return StartFailure("CUDA error: invalid device ordinal", "torch.AcceleratorError")


def cache_capacity(config, device, free_bytes):
    """In tokens, for each replica. `free_bytes` has an item for each device."""
    if config.tp > 1 and min(free_bytes) < 0.9 * max(free_bytes):
        message = "The memory capacity is unbalanced. Some GPUs may be occupied by other processes."
        raise StartFailure(message, "RuntimeError")
    shared.check_fits(config, device._replace(memory=min(free_bytes)))
    tokens = config.cache_tokens(config.memory_share * min(free_bytes) - config.weight_bytes)
    if tokens <= 0:
        raise StartFailure("Not enough memory. Please try to increase --mem-fraction-static.", "RuntimeError")
    if config.working_bytes > (1 - config.memory_share) * min(free_bytes):
        raise StartFailure("Capture cuda graph failed: CUDA out of memory.", "Exception")
    return tokens


def log(text, level="INFO"):
    print(f"[{time.strftime('%Y-%m-%d %H:%M:%S')} TP0] {text}", flush=True)


def start_lines(config, capacity):
    half = capacity * config.token_bytes / 2 / GIB
    dtype = "torch.bfloat16" if config.cache_bits == 16 else "torch.float8_e4m3fn"
    yield f"Load weight end. elapsed=4.21 s, type=LlamaForCausalLM, mem usage={config.weight_bytes / GIB:.2f} GB."
    yield f"KV Cache is allocated. dtype: {dtype}, #tokens: {capacity}, K size: {half:.2f} GB, V size: {half:.2f} GB"
    if config.graph_size:
        yield f"Capture target decode CUDA graph end. elapsed=5.00 s, mem usage={config.graph_bytes / GIB:.2f} GB."
    yield (
        f"max_total_num_tokens={capacity}, chunked_prefill_size={config.batch_tokens}, max_prefill_tokens=16384, "
        f"max_running_requests={config.max_sequences}, context_len={config.context}"
    )


def trace_name(rank):
    return f"{time.time()}-TP-{rank}.trace.json.gz"


def samples(name, number, scheduler):
    labels = {"model_name": name, "engine_type": "unified", "tp_rank": 0, "pp_rank": 0}
    if scheduler.config.dp > 1:
        labels["dp_rank"] = number
    counts = scheduler.counts
    drafts = counts["drafts"]
    gauges = {
        "num_running_reqs": len(scheduler.running),
        "num_queue_reqs": len(scheduler.waiting),
        "num_used_tokens": scheduler.used,
        "token_usage": scheduler.used / scheduler.capacity,
        "max_total_num_tokens": scheduler.capacity,
        "cache_hit_rate": counts["cached_tokens"] / max(1, counts["prompt_tokens"]),
        "spec_accept_length": drafts and 1 + counts["accepted_drafts"] / drafts,
        "spec_accept_rate": drafts and counts["accepted_drafts"] / (drafts * scheduler.config.draft_tokens),
    }
    counters = {
        "prompt_tokens": counts["prompt_tokens"],
        "generation_tokens": counts["generated_tokens"],
        "cached_tokens": counts["cached_tokens"],
        "num_requests": counts["requests"],
        "num_retracted_requests": counts["preemptions"],
    }
    seconds = {
        "queue_time": counts["queue_seconds"],
        "time_to_first_token": counts["queue_seconds"] + counts["prefill_seconds"],
        "e2e_request_latency": counts["queue_seconds"] + counts["prefill_seconds"] + counts["decode_seconds"],
    }
    yield from metrics.families(NAME, labels, gauges, counters, seconds, counts["requests"])
