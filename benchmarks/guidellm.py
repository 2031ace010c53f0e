"""Measures a running server with GuideLLM, which shares no code and no prompts with Arbor."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from arbor_cli.local.programs import cache
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.spec import Workload

VERSION = "0.8.1"
_TORCH = "2.13.0"  # only loads the prompts, so a CPU build will do
_PATHS = {"completions": "/v1/completions", "chat": "/v1/chat/completions"}
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_ENV = {
    "GUIDELLM__MAX_WORKER_PROCESSES": "1",  # the default, one per stream, takes cores from a server on the CPU
    "HF_HUB_OFFLINE": "1",
    "no_proxy": "*",
}


class Tokens(NamedTuple):
    """One request's token counts, from the server's `usage`."""

    prompt: int
    output: int
    cached: int


class Figures(NamedTuple):
    """One timed run, under Arbor's names. The latencies are means, in seconds."""

    throughput: float
    ttft: float
    tpot: float
    requests: tuple[Tokens, ...]


def install() -> Path:
    """The Python of GuideLLM's own environment, which keeps its dependencies apart from Arbor's."""
    return cache.ensure(cache.root() / "programs" / f"guidellm-{VERSION}", "bin/python", _install_into)


def measure(url: str, workload: Workload, tokenizer: Path, seed: int) -> Figures:
    """Send the workload, in prompts of GuideLLM's making. `tokenizer` is a folder in Hugging Face's layout."""
    if urlsplit(url).hostname not in _LOOPBACK:
        raise BadInput(f"Load is sent only to loopback addresses, and {url!r} is not one.")
    options = [f"--{name}={json.dumps(value)}" for name, value in _options(url, workload, tokenizer, seed).items()]
    with TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        output = json.dumps({"kind": "json", "path": str(report)})
        words = [str(install()), "-m", "guidellm", "run", *options, f"--output={output}", "--disable-console"]
        _run("GuideLLM", words, cwd=folder, env={**os.environ, **_ENV})
        return _figures(json.loads(report.read_bytes())["benchmarks"][0], workload.requests)


def _options(url: str, workload: Workload, tokenizer: Path, seed: int) -> dict[str, dict[str, Any]]:
    prompt, longest_prompt = workload.input_tokens
    output, longest_output = workload.output_tokens
    has_length_range = prompt != longest_prompt or output != longest_output
    if has_length_range or workload.rate or workload.shared_prefix or workload.dataset:
        raise BadInput("GuideLLM is run with generated prompts of one length, at a fixed concurrency.")
    return {
        "backend": {
            "kind": "openai_http",
            "target": url,
            "request_format": _PATHS[workload.api],
            "timeout": workload.request_timeout,
            "follow_redirects": False,
            "extras": {"body": {"temperature": 0}},  # as Arbor asks; sampling costs time
        },
        "profile": {"kind": "concurrent", "streams": workload.concurrency},
        "constraint": {"kind": "max_requests", "count": workload.requests},
        "data": {"kind": "synthetic_text", "prompt_tokens": prompt, "output_tokens": output},
        "tokenizer": {"kind": "huggingface_auto", "model": str(tokenizer.absolute())},
        "seed": {"kind": "static", "value": seed},
    }


def _figures(benchmark: dict[str, Any], sent: int) -> Figures:
    answered = benchmark["requests"]["successful"]
    failed = benchmark["requests"]["errored"]
    if len(answered) != sent:
        reason = f"; the first failure was {failed[0]['info']['error']!r}" if failed else ""
        raise Failed(f"GuideLLM completed {len(answered)} of {sent} requests{reason}.")

    def mean(name: str) -> float:
        return float(benchmark["metrics"][name]["successful"]["mean"])

    return Figures(
        throughput=mean("output_tokens_per_second"),
        ttft=mean("time_to_first_token_ms") / 1000,
        tpot=mean("inter_token_latency_ms") / 1000,  # its own "TPOT" includes the wait for the first token
        requests=tuple(map(_tokens, answered)),
    )


def _tokens(request: dict[str, Any]) -> Tokens:
    return Tokens(request["prompt_tokens"], request["output_tokens"], request["input_metrics"]["cached_tokens"] or 0)


def _install_into(folder: Path) -> None:
    cache.print_progress(f"Installing GuideLLM {VERSION}")
    _run("venv", [sys.executable, "-m", "venv", folder])
    _run("pip", [folder / "bin/python", "-m", "pip", "install", f"guidellm=={VERSION}", f"torch=={_TORCH}"])


def _run(name: str, words: Sequence[str | Path], **options: Any) -> None:
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", **options)
    if done.returncode:
        raise Failed(f"{name} exited with code {done.returncode}:\n{done.stdout[-2000:]}")
