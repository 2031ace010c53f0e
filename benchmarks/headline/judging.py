"""An answer against the original: its speed by GuideLLM, and its accuracy by llama-perplexity."""

import asyncio
import json
import os
import random
import re
import subprocess
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

from huggingface_hub import hf_hub_download

from arbor_cli.campaign_file.commands import flag_value
from arbor_cli.local.programs.cache import print_progress
from arbor_profiler import server
from arbor_profiler.process.launcher import Launcher
from arbor_schemas.measurements import Command
from arbor_schemas.survey import Survey
from benchmarks import guidellm
from benchmarks.idle import undisturbed

_REQUESTS = 16  # twice what a tuner sends, for a steadier figure
_NUMERIC_FLAGS = ("--cache-type-k", "--cache-type-v", "--flash-attn", "--ubatch-size")


def original_command(spec):
    return Command(words=spec.serve.command).substitute("{source}", spec.serve.source or "")


def speeds(answers, rounds):
    """For each setup's answer, pairs of its tokens a second and the original's. The setups share one original.

    A round launches the original and every answer afresh, in a shuffled order, so that drift affects all alike.
    """
    files = {setup: setup.folder / "guidellm.json" for setup in answers}
    pairs = {setup: json.loads(file.read_text()) if file.exists() else [] for setup, file in files.items()}
    for seed in range(rounds):
        pending = [setup for setup in answers if len(pairs[setup]) == seed]
        if not pending:
            continue
        spec = pending[0].spec()
        arms = [(None, original_command(spec)), *((setup, answers[setup].command) for setup in pending)]
        random.Random(seed).shuffle(arms)
        speed = {}
        for arm, command in arms:
            speed[arm] = asyncio.run(undisturbed(partial(_throughput, pending[0], spec, command, seed)))
        for setup in pending:
            pairs[setup].append([speed[setup], speed[None]])
            files[setup].write_text(json.dumps(pairs[setup]))
            print_progress(f"GuideLLM, {setup.folder.name}: {speed[setup]:.1f} tokens/s against {speed[None]:.1f}")
    return {setup: measured[:rounds] for setup, measured in pairs.items()}


async def _throughput(setup, spec, command, seed):
    """By GuideLLM. Arbor only starts the server."""
    tokenizer = Path(hf_hub_download(setup.repository, "tokenizer.json")).parent
    workload = spec.workload.model_copy(update={"requests": _REQUESTS})
    async with server.start(command, spec, Survey(engine="llama.cpp"), Launcher.of(spec.serve), seed) as running:
        figures = await asyncio.to_thread(guidellm.measure, running.client.url, workload, tokenizer, seed)
    return figures.throughput


def divergence(setup, answer):
    """Mean KL from the original over 1,024 tokens of Python's language reference, which no tuner has seen."""
    folder = setup.folder
    file = folder / "perplexity.txt"
    if not file.exists():
        words = [*topics["execmodel"].split(), *topics["objects"].split()]
        (folder / "text.txt").write_text(" ".join(words))
        logits = folder / "logits"
        options = ["--file", folder / "text.txt", "--ctx-size", "256", "--chunks", "8"]
        options += ["--kl-divergence-base", logits]
        _perplexity(original_command(setup.spec()), options)
        file.write_text(_perplexity(answer.command, [*options, "--kl-divergence"]))
        logits.unlink()
    return abs(float(re.search(r"Mean +KLD: +(\S+)", file.read_text())[1]))  # it prints -0.000000 for none


def _perplexity(command, options):
    """Runs the llama-perplexity beside the server, with those of the server's flags that change the arithmetic."""
    words = [Path(command.words[0]).with_name("llama-perplexity"), "-m", flag_value(command.words, "-m", "--model")]
    for flag in _NUMERIC_FLAGS:
        if value := flag_value(command.words, flag):
            words += [flag, value]
    done = subprocess.run([*words, *options], env=os.environ | command.env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"llama-perplexity failed:\n{done.stderr[-1000:]}")
    return done.stdout + done.stderr
