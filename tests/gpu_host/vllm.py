"""What is particular to vLLM: its defaults, checks, log lines and metrics."""

import argparse
import os
import time

from tests.gpu_host import arguments, metrics
from tests.gpu_host import config as shared
from tests.gpu_host.config import Config, StartFailure
from tests.gpu_host.scheduler import BLOCK_TOKENS
from tests.gpu_host.world import GIB

NAME = "vllm"
VERSION = "0.35.0"
VARIABLES_FILE = "envs.py"
MODULE = "entrypoints/openai/api_server.py"
KEY_VARIABLE = "VLLM_API_KEY"
CACHE_VARIABLE = "VLLM_CACHE_ROOT"
HEALTH_SECONDS = 0
COMPILE_LINE = "Compiling a graph for compile range (1, {tokens})"
_BACKENDS = {  # the default, its rival, and the slow ones
    "nvidia": ("FLASH_ATTN", "FLASHINFER", ("TRITON_ATTN", "FLEX_ATTENTION")),
    "amd": ("ROCM_ATTN", "ROCM_AITER_FA", ("TRITON_ATTN", "ROCM_AITER_UNIFIED_ATTN")),
}
_MAX_GRAPH_SIZE = 512


class _Formatter(argparse.ArgumentDefaultsHelpFormatter):
    def add_arguments(self, actions):
        super().add_arguments(sorted(actions, key=lambda action: action.option_strings))


def parse(words, as_module=False):
    usage = "vllm serve [model_tag] [options]"
    parser = argparse.ArgumentParser("vllm serve", usage, formatter_class=_Formatter)
    parser.add_argument("model_tag", nargs="?", help="The model.")
    if {"-h", "--help"}.intersection(words):  # only `--help=all` lists the flags
        parser.parse_args(["--help"])
    arguments.add_flags(parser, NAME)
    words = ["--help" if word == "--help=all" else word for word in words]
    negations = parser._option_string_actions if as_module else ()  # `vllm serve` looks among its own few flags
    options = parser.parse_args(arguments.with_json_fields(arguments.with_config_file(words, negations)))
    options.model = options.model_tag or options.model
    options.served_name = (options.served_model_name or [options.model])[0]
    options.keys = options.api_key or os.environ.get(KEY_VARIABLE, "").split()
    options.has_metrics = True
    options.reports_cached_tokens = options.enable_prompt_tokens_details
    options.can_profile = (options.profiler_config or {}).get("profiler") == "torch"
    options.trace_folder = (options.profiler_config or {}).get("torch_profiler_dir")
    return options


def configure(options, env, device):
    model = shared.find_model(options.model)
    draft_tokens, draft_model = _speculation(options)
    batch_tokens, max_sequences = _batch_limits(options, device)
    level = 0 if options.enforce_eager else int(options.optimization_level)
    compilation = options.compilation_config or {}
    mode = "NONE" if level == 0 else str(compilation.get("cudagraph_mode", "FULL_AND_PIECEWISE")).upper()
    graph_size = 0 if mode == "NONE" else _graph_size(options, max_sequences * (1 + draft_tokens), batch_tokens)
    backend = options.attention_backend or (options.attention_config or {}).get("backend")
    has_tuned_gemms = "1" in (env.get("VLLM_ROCM_USE_AITER"), env.get("PYTORCH_TUNABLEOP_ENABLED"))
    drafts_on_cpu = bool(draft_tokens) and not draft_model
    if drafts_on_cpu and options.async_scheduling:
        raise StartFailure("async scheduling is not supported with this kind of speculative decoding")
    config = Config(
        model=model,
        tp=options.tensor_parallel_size,
        pp=options.pipeline_parallel_size,
        dp=options.data_parallel_size,
        memory_share=float(options.gpu_memory_utilization or 0.92),
        context=model.context if options.max_model_len in (None, -1) else options.max_model_len,
        max_sequences=max_sequences,
        batch_tokens=batch_tokens,
        mixes_prefill=True,
        graph_size=graph_size,
        decode_graph_tokens=graph_size,
        prefill_graph_tokens=graph_size if "PIECEWISE" in mode else 0,
        compiled=level > 0 and compilation.get("mode") not in (0, "NONE"),
        overlaps_scheduling=options.async_scheduling is not False and not drafts_on_cpu,
        custom_all_reduce=not options.disable_custom_all_reduce,
        backend=shared.backend_role(backend and backend.upper(), *_BACKENDS[device.vendor]),
        tuned_gemms=has_tuned_gemms and device.vendor == "amd",
        weight_bits=shared.weight_bits(model, options.quantization),
        cache_bits=shared.cache_bits(options.kv_cache_dtype),
        prefix_caching=options.enable_prefix_caching is not False,
        api_servers=options.api_server_count or options.data_parallel_size,
        stream_interval=options.stream_interval,
        draft_tokens=draft_tokens,
        draft_model=draft_model,
        max_cache_bytes=options.kv_cache_memory_bytes,
    )
    _check(config, options)
    return config


def _speculation(options):
    fields = options.speculative_config or {}
    method = options.spec_method or fields.get("method")
    model = options.spec_model or fields.get("model")
    tokens = options.spec_tokens or fields.get("num_speculative_tokens")
    if not method and not model:
        return 0, None
    if method == "suffix":
        return int(tokens or 4), None
    if not tokens:
        raise StartFailure("num_speculative_tokens must be provided")
    if method in ("ngram", "ngram_gpu"):
        return int(tokens), None
    if not model:
        raise StartFailure("num_speculative_tokens was provided but without speculative model.")
    return int(tokens), shared.find_model(model)


def _batch_limits(options, device):
    tokens, sequences = (2048, 256)
    if device.memory >= 70 * GIB:
        tokens, sequences = (16384 if device.memory >= 160 * GIB else 8192, 1024)
    scale = 2 if options.performance_mode == "throughput" else 1
    tokens = options.max_num_batched_tokens or tokens * scale
    return tokens, options.max_num_seqs or min(sequences * scale, tokens)


def _graph_size(options, decode_tokens, batch_tokens):
    compilation = options.compilation_config or {}
    sizes = options.cudagraph_capture_sizes or compilation.get("cudagraph_capture_sizes") or [0]
    given = options.max_cudagraph_capture_size or compilation.get("max_cudagraph_capture_size") or max(sizes)
    return min(int(given) or min(2 * decode_tokens, _MAX_GRAPH_SIZE), batch_tokens)


def _check(config, options):
    if min(config.tp, config.pp, config.dp, config.stream_interval, config.max_sequences) < 1:
        raise StartFailure("Input should be greater than or equal to 1", "pydantic_core._pydantic_core.ValidationError")
    if config.model.heads % config.tp:
        raise StartFailure(
            f"Total number of attention heads ({config.model.heads}) "
            f"must be divisible by tensor parallel size ({config.tp})."
        )
    tokens = f"max_num_batched_tokens ({config.batch_tokens})"
    if options.enable_chunked_prefill is False and config.batch_tokens < config.context:
        raise StartFailure(f"{tokens} is smaller than max_model_len ({config.context}).")
    if config.batch_tokens < config.max_sequences:
        raise StartFailure(f"{tokens} must be greater than or equal to max_num_seqs ({config.max_sequences}).")


def too_few_devices(config, visible):
    message = f"World size ({config.devices}) is larger than the number of available GPUs ({visible}) in this node."
    return StartFailure(message)


def cache_capacity(config, device, free_bytes):
    """In tokens, for each replica. `free_bytes` has an item for each device."""
    requested = config.memory_share * device.memory
    if min(free_bytes) < requested:
        raise StartFailure(
            f"Free memory on device cuda:0 ({min(free_bytes) / GIB:.2f}/{device.memory / GIB:.2f} GiB) on startup is "
            f"less than desired GPU memory utilization ({config.memory_share}, {requested / GIB:.2f} GiB)."
        )
    shared.check_fits(config, device)
    tokens = config.cache_tokens(requested - config.weight_bytes - config.working_bytes)
    if tokens <= 0:
        raise StartFailure("No available memory for the cache blocks.")
    if tokens < config.context:
        raise StartFailure(
            f"To serve at least one request with the model's max seq len ({config.context}), "
            f"({config.context * config.token_bytes / GIB:.2f} GiB KV cache is needed, which is larger than "
            f"the available KV cache memory ({tokens * config.token_bytes / GIB:.2f} GiB)."
        )
    return tokens


def log(text, level="INFO"):
    print(f"(EngineCore pid={os.getpid()}) {level} {time.strftime('%m-%d %H:%M:%S')} [core.py:1] {text}", flush=True)


def start_lines(config, capacity):
    yield f"Chunked prefill is enabled with max_num_batched_tokens={config.batch_tokens}."
    yield f"Model loading took {config.weight_bytes / GIB:.2f} GiB memory and 4.210000 seconds"
    yield f"Available KV cache memory: {capacity * config.token_bytes / GIB:.2f} GiB"
    yield (
        f"GPU KV cache size: {capacity:,} tokens, "
        f"Maximum concurrency for {config.context:,} tokens per request: {capacity / config.context:.2f}x"
    )
    if config.graph_size:
        yield f"Graph capturing finished in 5 secs, took {config.graph_bytes / GIB:.2f} GiB"


def trace_name(rank):
    return f"rank{rank}.{time.time_ns()}.pt.trace.json.gz"


def samples(name, number, scheduler):
    labels = {"engine": number, "model_name": name}
    counts = scheduler.counts
    gauges = {
        "num_requests_running": len(scheduler.running),
        "num_requests_waiting": len(scheduler.waiting),
        "kv_cache_usage_perc": scheduler.used / scheduler.capacity,
    }
    counters = {
        "prefix_cache_queries": counts["prompt_tokens"] if scheduler.config.prefix_caching else 0,
        "prefix_cache_hits": counts["cached_tokens"],
        "num_preemptions": counts["preemptions"],
        "prompt_tokens": counts["prompt_tokens"],
        "prompt_tokens_cached": counts["cached_tokens"],
        "generation_tokens": counts["generated_tokens"],
        "request_success": counts["requests"],
    }
    if scheduler.config.draft_tokens:
        counters["spec_decode_num_drafts"] = counts["drafts"]
        counters["spec_decode_num_draft_tokens"] = counts["drafts"] * scheduler.config.draft_tokens
        counters["spec_decode_num_accepted_tokens"] = counts["accepted_drafts"]
    seconds = {
        "request_queue_time": counts["queue_seconds"],
        "request_prefill_time": counts["prefill_seconds"],
        "request_decode_time": counts["decode_seconds"],
        "request_inference_time": counts["prefill_seconds"] + counts["decode_seconds"],
        "time_to_first_token": counts["queue_seconds"] + counts["prefill_seconds"],
        "e2e_request_latency": counts["queue_seconds"] + counts["prefill_seconds"] + counts["decode_seconds"],
    }
    yield from metrics.families(NAME, labels, gauges, counters, seconds, counts["requests"])
    blocks = scheduler.config.dp * scheduler.capacity // BLOCK_TOKENS  # of all the engines
    cache = {"block_size": BLOCK_TOKENS, "num_gpu_blocks": blocks, "kv_cache_size_tokens": scheduler.capacity}
    yield metrics.sample("vllm:cache_config_info", "gauge", cache | {"engine": number}, 1)
    step_tokens = counts["prompt_tokens"] - counts["cached_tokens"] + counts["generated_tokens"]
    yield metrics.histogram("vllm:iteration_tokens_total", labels, step_tokens, counts["steps"])
