"""Fills in a workload's defaults for the device that the server uses, and limits its size."""

import math

from arbor_cli.campaign_file.problems import Problem
from arbor_schemas.spec import Metric, Workload

_MAX_REQUESTS = 200_000  # in one launch, the sweep included; every sample is kept
_MAX_TOKENS = 2**24  # of one prompt or answer; more than any model's context
_MAX_PROMPT_TOKENS = 10**10  # in one launch; its prompts are all held in memory, at several bytes a token
_MIN_DEFAULT_REQUESTS = 16
_DEFAULT_SECONDS_AT_RATE = 10
_GPU_DEFAULTS = {"input_tokens": (1024, 1024), "output_tokens": (256, 256), "concurrency": 64}


def with_defaults(workload: Workload, on_gpu: bool, metric: Metric = "throughput", turns: int = 1) -> Workload:
    """`turns` is the number of requests in a typical conversation."""
    _check_lengths(workload)
    workload = _filled_in(workload, on_gpu, metric, turns)
    _check_prompt_total(workload)
    return workload


def _filled_in(workload: Workload, on_gpu: bool, metric: Metric, turns: int) -> Workload:
    given = workload.model_fields_set
    if on_gpu:
        workload = workload.model_copy(update={key: value for key, value in _GPU_DEFAULTS.items() if key not in given})
    shortest_prompt = workload.input_tokens[0]
    if workload.shared_prefix >= shortest_prompt:
        raise Problem("workload.shared_prefix", f"must be less than the shortest input_tokens, {shortest_prompt}")
    if metric == "capacity" and workload.sweep:
        raise Problem("workload.sweep", "does not go with goal.metric capacity, which chooses the loads; remove it")
    if metric in ("capacity", "frontier"):  # `requests` is the least for each load, which decides how many more
        _check_loads(workload)
        return workload
    limit = _main_run_limit(workload)
    if "requests" in given:
        _check_requests(workload, limit)
        return workload
    return workload.model_copy(update={"requests": min(turns * _default_requests(workload, on_gpu), limit)})


def _check_lengths(workload: Workload) -> None:
    """With a dataset, `input_tokens` is unused. With `ignore_eos: false`, `output_tokens` is only a limit."""
    message = f"must be at most {_MAX_TOKENS:,}, which is more than any model's context"
    if not workload.dataset and workload.input_tokens[1] > _MAX_TOKENS:
        raise Problem("workload.input_tokens", message)
    if workload.ignore_eos is not False and workload.output_tokens[1] > _MAX_TOKENS:
        raise Problem("workload.output_tokens", message)


def _check_prompt_total(workload: Workload) -> None:
    requests = max(workload.requests, workload.concurrency or 0) + sum(workload.sweep_requests)
    tokens = requests * sum(workload.input_tokens) // 2
    if not workload.dataset and tokens > _MAX_PROMPT_TOKENS:
        raise Problem(
            "workload.input_tokens",
            f"makes {tokens:,} tokens in a launch's {requests:,} requests, and the most is {_MAX_PROMPT_TOKENS:,}; "
            "use shorter prompts, or fewer requests",
        )


def _check_loads(workload: Workload) -> None:
    largest = {
        "concurrency": workload.concurrency or 0,
        "requests": workload.requests,
        "sweep": max(workload.sweep, default=0),
    }
    for name, value in largest.items():
        if value > _MAX_REQUESTS:
            raise Problem(("workload", name), f"must be at most {_MAX_REQUESTS:,}, the most requests at one load")


def _main_run_limit(workload: Workload) -> int:
    """How many requests the sweep leaves for the main run."""
    for_sweep = sum(workload.sweep_requests)
    main_run_minimum = workload.concurrency or _MIN_DEFAULT_REQUESTS
    if main_run_minimum > _MAX_REQUESTS:
        raise Problem("workload.concurrency", f"must be at most {_MAX_REQUESTS:,}, the most requests in one launch")
    if for_sweep + main_run_minimum > _MAX_REQUESTS:
        raise Problem(
            "workload.sweep",
            f"needs {for_sweep:,} requests, but only {_MAX_REQUESTS - main_run_minimum:,} of a launch's "
            f"{_MAX_REQUESTS:,} are left after the main run; use fewer or lower concurrencies",
        )
    return _MAX_REQUESTS - for_sweep


def _default_requests(workload: Workload, on_gpu: bool) -> int:
    if workload.concurrency:
        requests = workload.concurrency * (4 if on_gpu else 2)
    else:
        requests = math.ceil((workload.rate or 0) * _DEFAULT_SECONDS_AT_RATE)
    return max(_MIN_DEFAULT_REQUESTS, requests)


def _check_requests(workload: Workload, limit: int) -> None:
    if workload.requests > limit:
        raise Problem(
            "workload.requests", f"must be at most {limit:,}: a launch may send {_MAX_REQUESTS:,}, its sweep included"
        )
    if workload.requests < (workload.concurrency or 0):
        raise Problem("workload.requests", f"must be at least the concurrency, which is {workload.concurrency}")
