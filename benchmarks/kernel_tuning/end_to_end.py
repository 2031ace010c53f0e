"""The kernel tuner on vLLM's own kernels: a workspace, the search, the patch, and the gates.

With a GPU it tunes the layers of Qwen3-30B-A3B. Without one it runs tiny layers in Triton's interpreter, whose timings
say nothing of a GPU's, so `wins` may go either way. Run it with nothing else on the device.
"""

import argparse
import asyncio
import json
import os
import subprocess
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from arbor_cli.local import programs
from arbor_profiler.host import hardware, locks
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.source import gates
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.workspace import Workspace
from arbor_schemas.spec import Serve, Workload
from arbor_schemas.survey import ModelShape
from arbor_specialists.tuning import missing, problems, rounds, tune
from arbor_specialists.tuning.runner import Runner
from tests.support.tuning import task_brief

HERE = Path(__file__).parent.resolve()
LOCATE = "import importlib.util as u, sys; print(u.find_spec('vllm').origin, sys.prefix, sys.base_prefix, sep='\\n')"

QWEN = {"n": 768, "k": 2048, "experts": 128, "top_k": 8}
TINY = {"n": 128, "k": 256, "experts": 4, "top_k": 2}


class LocalWorkbench:
    """A real workspace, without gRPC in between."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.last_output = ""  # of the last command that held the device

    async def call(self, method, **fields):
        if method == "Edit":
            return self.workspace.edit(fields["path"], "", fields["new"])
        if method == "Diff":
            return SimpleNamespace(text=await self.workspace.diff())
        succeeded, output = await self.workspace.run(fields["words"], fields["seconds"], fields.get("device", False))
        if fields.get("device"):
            self.last_output = output
        return SimpleNamespace(succeeded=succeeded, output=output)


def compare_with_pytorch(wrapper, layer):
    """Returns vLLM's warnings of the configs that it lacks."""
    scripts = Path(tune.__file__).with_name("scripts")
    words = [wrapper, HERE / "reference.py", scripts, json.dumps(layer)]
    reference = subprocess.run(words, capture_output=True, text=True, check=False)
    assert reference.returncode == 0, reference.stderr
    lines = (reference.stdout + reference.stderr).splitlines()
    print(*(line for line in lines if "from PyTorch" in line), sep="\n", flush=True)
    return missing.from_warnings(lines)


async def compare_with_shipped(workbench, brief, lacked, package):
    """Times the tuned file beside the one that vLLM's authors made for this layer on an H200, if there is one."""
    problem = problems.problem(lacked, brief)
    file = package / str(problem.file).replace("=cpu", "=NVIDIA_H200")
    if not file.exists():
        return
    shipped = json.loads(file.read_text())
    sizes = [size for size in problem.sizes if str(size) in shipped]
    runner = await Runner.install(workbench, brief)
    [timings] = await runner.measure([(problem, [shipped[str(size)] for size in sizes])], seconds=120)
    for size in sizes:
        reports = (report for report in timings.configs if report.config == shipped[str(size)])
        theirs = next((f"{1e6 * report.seconds[size]:.0f} us" for report in reports if size in report.seconds), "fails")
        print(f"{size} tokens: after tuning {1e6 * timings.engine.seconds[size]:.0f} us; vLLM's file {theirs}")


async def check(args, folder, gpus):
    origin, *prefixes = subprocess.check_output([args.python, "-c", LOCATE], text=True).splitlines()
    package = Path(origin).parent
    wrapper = folder / "python"
    wrapper.write_text(f'#!/bin/sh\nexec {args.python} {HERE / "uncompiled.py"} "$@"\n')
    wrapper.chmod(0o755)
    command = (str(wrapper), "-m", "vllm.entrypoints.openai.api_server")
    serve = Serve(command=command, source=str(package), readable=(*prefixes, str(HERE)))
    layer = QWEN if gpus else TINY
    lacked = compare_with_pytorch(wrapper, layer)
    if args.no_fp8_moe:
        lacked = [config for config in lacked if not (config.kernel == "moe" and config.dtype)]

    builds = Builds(serve, folder / "home/prepared", "tuning")
    launcher = Launcher.of(serve)
    workspace = await Workspace.create(builds.prepared / "task", builds, launcher, {}, [], gpus or [locks.CPU])
    workbench = LocalWorkbench(workspace)
    tokens = 1024 if gpus else 16
    dimensions = {"hidden": layer["k"], "experts": layer["experts"], "experts_per_token": layer["top_k"]}
    brief = task_brief(
        command=command,
        workload=Workload(concurrency=64 if gpus else 4, input_tokens=(tokens, tokens)),
        model_shape=ModelShape(dimensions=dimensions, weight_types={"float16": 1}),
        seconds=args.seconds,
    )
    proposal, patch = await tune.tune(workbench, brief, lacked)
    print(proposal.title, proposal.summary, proposal.escalation, sep="\n")
    print(*(line for line in patch.decode().splitlines() if line.startswith("+++")), sep="\n")
    assert patch
    print("vLLM logged the sign:", proposal.sign in workbench.last_output, flush=True)
    await compare_with_shipped(workbench, brief, lacked[0], package)
    if not args.no_gates:
        gated = await gates.Gates(builds, launcher, {}, [patch], proposal.microbench, timing_seconds=0).run(task=0)
        for gate in gated.gates:
            print(gate.name, "passed" if gate.passed else "failed", gate.detail)


@contextmanager
def shortened_for_interpreter():
    with (
        mock.patch.object(problems, "_COVERING_SIZES", (1,)),
        mock.patch.object(rounds, "_CONFIGS_PER_ROUND", 4),
        mock.patch.multiple(tune, _MAX_ROUNDS=1, _MICROBENCH_SECONDS=1),
        mock.patch.object(gates, "_MIN_PAIRS", 2),
    ):
        yield


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has Triton and vLLM's source")
    parser.add_argument("--seconds", type=int, default=3600, help="the tuner's time")
    parser.add_argument("--no-fp8-moe", action="store_true", help="tune only the other two kernels")
    parser.add_argument("--no-gates", action="store_true")
    os.environ.setdefault("ARBOR_BWRAP", str(programs.find("bwrap")))
    gpus = [gpu.uuid for gpu in hardware.visible_gpus(hardware.installed_gpus(), os.environ)]
    with tempfile.TemporaryDirectory() as folder, nullcontext() if gpus else shortened_for_interpreter():
        asyncio.run(check(parser.parse_args(), Path(folder), gpus))


if __name__ == "__main__":
    main()
