"""Do Arbor's throughput, TTFT and TPOT agree with GuideLLM's? Each tool in turn measures a fresh llama-server."""

import asyncio
import math
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import typer
from huggingface_hub import snapshot_download
from scipy import stats

from arbor_cli.local import programs
from arbor_cli.local.demo import model
from arbor_cli.local.programs.cache import print_progress
from arbor_cli.view.text import print_table
from arbor_eventstore.artifacts import Held
from arbor_profiler import server, trial
from arbor_profiler.load import prompts
from arbor_profiler.load.warm_up import WarmUp
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.survey import survey
from arbor_schemas.analysis import metrics
from arbor_schemas.errors import Failed
from arbor_schemas.events import TrialOrdered
from arbor_schemas.measurements import Command, Run
from arbor_schemas.settings import Settings
from arbor_schemas.spec import Serve, Spec, Workload
from arbor_schemas.survey import Survey
from benchmarks import guidellm
from benchmarks.guidellm import Figures, Tokens
from benchmarks.idle import undisturbed

SETTINGS: Settings = {"prepare:quantize": "Q8_0", "--parallel": "8"}
ROWS = {"throughput": ("output tokens a second", 1), "ttft": ("mean TTFT, ms", 1000), "tpot": ("mean TPOT, ms", 1000)}
SERVER_TIMINGS = re.compile(r"prompt eval time = +([\d.]+) ms.*\n.* eval time = +([\d.]+) ms / +(\d+) tokens")


class Ratio(NamedTuple):
    mean: float
    low: float
    high: float


class Launch(NamedTuple):
    figures: Figures
    log: str  # the server's


@dataclass
class Rig:
    spec: Spec
    survey: Survey
    settings: Settings
    tokenizer: Path
    folder: Path
    command: Command | None = None  # as Arbor's trial launched it

    async def arbor(self, seed: int) -> Launch:
        order = TrialOrdered(trial=seed, node=0, purpose="calibrate", seed=seed, seconds=600)
        store = Held()
        measured = await trial.measure(trial.Job(self.spec, self.survey, order, self.settings), store, self.folder)
        if measured.failure:
            raise Failed(f"Arbor's trial failed: {measured.failure.message}")
        self.command = measured.command
        return Launch(figures(measured.runs[0]), store.data[measured.log].decode() if measured.log else "")

    async def guidellm(self, seed: int) -> Launch:
        """Arbor only starts the server, with the same command and warm-up as in its own trial."""
        assert self.command
        launcher = Launcher.of(self.spec.serve)
        async with server.start(self.command, self.spec, self.survey, launcher, seed) as running:
            [batch] = prompts.plan(self.spec.workload, seed, sweep=False)
            warm_up = WarmUp(running, self.spec.workload, seed, str, running.seconds_since_launch())
            await warm_up.before(batch, are_generated=True)
            url = running.client.url
            measured = await asyncio.to_thread(guidellm.measure, url, self.spec.workload, self.tokenizer, seed)
        return Launch(measured, launcher.output.text())


def figures(run: Run) -> Figures:
    requests = tuple(Tokens(s.prompt_tokens, s.tokens, s.cached_tokens) for s in metrics.completed_requests(run))
    ttft, tpot = (metrics.latency(run, name) or math.nan for name in ("ttft_mean", "tpot_mean"))
    return Figures(metrics.throughput(run), ttft, tpot, requests)


async def measure_pairs(workload: Workload, settings: Settings, pairs: int, folder: Path) -> dict[str, list[Launch]]:
    guidellm.install()
    command = (str(programs.find("llama-server")), "-m", str(model.fetch()))
    spec = Spec(serve=Serve(command=command), workload=workload)
    tokenizer = Path(snapshot_download(model.REPOSITORY, allow_patterns=model.FILES))
    rig = Rig(spec, await survey(spec), settings, tokenizer, folder)
    print_progress(f"llama.cpp {rig.survey.version}, GuideLLM {guidellm.VERSION}")
    tools = [("Arbor", rig.arbor), ("GuideLLM", rig.guidellm)]
    by_tool: dict[str, list[Launch]] = {name: [] for name, _ in tools}
    for seed in range(pairs):
        for name, tool in reversed(tools) if seed % 2 else tools:  # so that drift favours neither
            by_tool[name].append(await undisturbed(partial(tool, seed)))
            run = by_tool[name][-1].figures
            print_progress(
                f"{seed + 1} {name:8} {run.throughput:.1f} tokens/s, TTFT {run.ttft:.3f} s, TPOT {run.tpot:.4f} s"
            )
    return by_tool


def paired_ratio(ours: Sequence[float], theirs: Sequence[float]) -> Ratio:
    """The geometric mean over pairs of launches, with its 95% t interval."""
    logs = [math.log(a / b) for a, b in zip(ours, theirs, strict=True)]
    low, high = stats.ttest_1samp(logs, popmean=0).confidence_interval(0.95)
    return Ratio(math.exp(fmean(logs)), math.exp(low), math.exp(high))


def print_comparison(by_tool: dict[str, list[Launch]]) -> None:
    rows = []
    for name, (title, scale) in ROWS.items():
        ours = [getattr(launch.figures, name) * scale for launch in by_tool["Arbor"]]
        theirs = [getattr(launch.figures, name) * scale for launch in by_tool["GuideLLM"]]
        mean, low, high = paired_ratio(ours, theirs)
        rows.append([title, f"{fmean(ours):.1f}", f"{fmean(theirs):.1f}", f"{mean:.2f}", f"{low:.2f} to {high:.2f}"])
    print_table(["figure", "Arbor", "GuideLLM", "ratio", "95% interval"], rows)


def describe_lengths(runs: list[Launch]) -> str:
    requests = [tokens for run in runs for tokens in run.figures.requests]
    counts = Counter(f"{tokens.prompt} in, {tokens.output} out" for tokens in requests)
    sizes = "; ".join(f"{count} with {size}" for size, count in counts.most_common())
    return f"{sizes}; {fmean(tokens.cached for tokens in requests):.1f} tokens a prompt came from the cache"


def compare_with_server_clock(runs: list[Launch]) -> str:
    """Both clocks saw the same requests, so the noise between launches drops out."""
    ttft, tpot = [], []
    for run, log in runs:
        logged = [tuple(map(float, match)) for match in SERVER_TIMINGS.findall(log)]
        timed = logged[-len(run.requests) :]  # without the warm-up
        if len(timed) < len(run.requests):
            return "the server's log has no timings"
        ttft.append(1000 * run.ttft / fmean(prefill for prefill, _, _ in timed))
        tpot.append(1000 * run.tpot / fmean(decode / (tokens - 1) for _, decode, tokens in timed))
    return f"TTFT {fmean(ttft):.3f} times its prefill time, TPOT {fmean(tpot):.3f} times its decode time"


def main(
    pairs: Annotated[int, typer.Option(min=2, help="Launches for each tool.")] = 5,
    streams: Annotated[int, typer.Option(min=1, max=8, help="Requests in flight.")] = 8,
    threads: Annotated[int, typer.Option(min=0, help="The server's. With 0 it takes every core.")] = 0,
) -> None:
    settings = SETTINGS | ({"--threads": str(threads)} if threads else {})
    requests = max(8, 4 * streams)
    workload = Workload(input_tokens=(32, 32), output_tokens=(16, 16), concurrency=streams, requests=requests)
    try:
        with TemporaryDirectory() as folder:
            by_tool = asyncio.run(measure_pairs(workload, settings, pairs, Path(folder)))
    except Failed as error:
        sys.exit(str(error))
    print_comparison(by_tool)
    print()
    for name, runs in by_tool.items():
        print(f"Requests of {name}: {describe_lengths(runs)}.")
        print(f"  Against the server's clock: {compare_with_server_clock(runs)}.")


if __name__ == "__main__":
    typer.run(main)
