"""An answer against the original: its speed by GuideLLM, and its accuracy by llama-perplexity."""

import asyncio
import json
import os
import re
import subprocess
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

from huggingface_hub import hf_hub_download

from arbor_cli.campaign_file.commands import option
from arbor_cli.programs.cache import say
from arbor_profiler import server
from arbor_profiler.process import Launcher
from arbor_schemas.measurements import Command
from arbor_schemas.survey import Survey
from benchmarks import guidellm
from benchmarks.idle import undisturbed

_REQUESTS = 16
_NUMERICS = ("--cache-type-k", "--cache-type-v", "--flash-attn", "--ubatch-size")


def original(spec):
    return Command(words=spec.serve.command).filled("{source}", spec.serve.source or "")


def speeds(setting, answer, pairs):
    """The answer's tokens a second and the original's, on fresh launches in turn. Each pair is kept as it ends."""
    spec, file = setting.spec(), setting.folder / "guidellm.json"
    found = json.loads(file.read_text()) if file.exists() else []
    arms = answer.command, original(spec)
    while (seed := len(found)) < pairs:
        order = (1, 0) if seed % 2 else (0, 1)
        pair = {arm: asyncio.run(undisturbed(partial(_speed, setting, spec, arms[arm], seed))) for arm in order}
        found.append([pair[0], pair[1]])
        file.write_text(json.dumps(found))
        say(f"GuideLLM: {pair[0]:.1f} tokens/s against {pair[1]:.1f}")
    return found


async def _speed(setting, spec, command, seed):
    """Arbor only starts the server."""
    tokenizer = Path(hf_hub_download(setting.repository, "tokenizer.json")).parent
    workload = spec.workload.model_copy(update={"requests": _REQUESTS})
    async with server.start(command, spec, Survey(engine="llama.cpp"), Launcher.of(spec.serve), seed) as running:
        return (await asyncio.to_thread(guidellm.measure, running.client.url, workload, tokenizer, seed)).throughput


def divergence(setting, answer):
    """Mean KL from the original over 1,024 tokens of Python's language reference, which no tuner has seen."""
    folder = setting.folder
    if not (file := folder / "perplexity.txt").exists():
        (folder / "text.txt").write_text(" ".join(" ".join(topics[name] for name in ("execmodel", "objects")).split()))
        options = ["--file", folder / "text.txt", "--ctx-size", "256", "--chunks", "8"]
        options += ["--kl-divergence-base", logits := folder / "logits"]
        _perplexity(original(setting.spec()), options)
        file.write_text(_perplexity(answer.command, [*options, "--kl-divergence"]))
        logits.unlink()
    return abs(float(re.search(r"Mean +KLD: +(\S+)", file.read_text())[1]))  # it prints -0.000000 for none


def _perplexity(command, options):
    """The program beside that server, with those of its options that bear on the arithmetic."""
    words = [Path(command.words[0]).with_name("llama-perplexity"), "-m", option(command.words, "-m", "--model")]
    words += [word for flag in _NUMERICS if (value := option(command.words, flag)) for word in (flag, value)]
    done = subprocess.run([*words, *options], env=os.environ | command.env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"llama-perplexity failed:\n{done.stderr[-1000:]}")
    return done.stdout + done.stderr
