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

from arbor_cli.campaign_file.commands import option
from arbor_cli.local.programs.cache import print_progress
from arbor_profiler import server
from arbor_profiler.process.launcher import Launcher
from arbor_schemas.measurements import Command
from arbor_schemas.survey import Survey
from benchmarks import guidellm
from benchmarks.idle import undisturbed

_NUMERICS = ("--cache-type-k", "--cache-type-v", "--flash-attn", "--ubatch-size")


def original(spec):
    return Command(words=spec.serve.command).filled("{source}", spec.serve.source or "")


def speeds(answers, rounds):
    """For each setting's answer, pairs of its tokens a second and the original's. The settings share one original.

    A round launches that and every answer afresh, in a shuffled order, so that the host's drift falls on all alike.
    """
    files = {setting: setting.folder / "guidellm.json" for setting in answers}
    found = {setting: json.loads(file.read_text()) if file.exists() else [] for setting, file in files.items()}
    for seed in range(rounds):
        if not (due := [setting for setting in answers if len(found[setting]) == seed]):
            continue
        spec = due[0].spec()
        arms = [(None, original(spec)), *((setting, answers[setting].command) for setting in due)]
        random.Random(seed).shuffle(arms)
        read = {arm: asyncio.run(undisturbed(partial(_speed, due[0], spec, command, seed))) for arm, command in arms}
        for setting in due:
            found[setting].append([read[setting], read[None]])
            files[setting].write_text(json.dumps(found[setting]))
            print_progress(f"GuideLLM, {setting.folder.name}: {read[setting]:.1f} tokens/s against {read[None]:.1f}")
    return {setting: pairs[:rounds] for setting, pairs in found.items()}


async def _speed(setting, spec, command, seed):
    """Arbor only starts the server."""
    tokenizer = Path(hf_hub_download(setting.repository, "tokenizer.json")).parent
    async with server.start(command, spec, Survey(engine="llama.cpp"), Launcher.of(spec.serve), seed) as running:
        return (
            await asyncio.to_thread(guidellm.measure, running.client.url, spec.workload, tokenizer, seed)
        ).throughput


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
