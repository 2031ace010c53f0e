"""The kernel tuner on the real vLLM in Triton's interpreter: a workspace, the search, the patch, and the gates.

Usage: python -m benchmarks.kernel_tuning.interpreter PYTHON, where PYTHON has vLLM and Triton. It holds the CPU's lock.
The interpreter's timings say nothing of a GPU's, so `wins` may go either way.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from arbor_cli.local import programs
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.source import gates
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.workspace import Workspace
from arbor_schemas.spec import Serve, Workload
from arbor_schemas.survey import ModelShape
from arbor_specialists.tuning import missing, problems, rounds, tune
from tests.support.tuning import task_brief

HERE = Path(__file__).parent.resolve()
LOCATE = "import importlib.util as u, sys; print(u.find_spec('vllm').origin, sys.prefix, sys.base_prefix, sep='\\n')"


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


async def check(python, folder):
    origin, *prefixes = subprocess.check_output([python, "-c", LOCATE], text=True).splitlines()
    wrapper = folder / "python"
    wrapper.write_text(f'#!/bin/sh\nexec {python} {HERE / "cpu_python.py"} "$@"\n')
    wrapper.chmod(0o755)

    scripts = Path(tune.__file__).with_name("scripts")
    reference = subprocess.run([wrapper, HERE / "reference.py", scripts], capture_output=True, text=True, check=False)
    assert reference.returncode == 0, reference.stderr
    lines = (reference.stdout + reference.stderr).splitlines()
    print(*(line for line in lines if "from PyTorch" in line), sep="\n", flush=True)

    command = (str(wrapper), "-m", "vllm.entrypoints.openai.api_server")
    serve = Serve(command=command, source=str(Path(origin).parent), readable=(*prefixes, str(HERE)))
    builds = Builds(serve, folder / "home/prepared", "tuning")
    workspace = await Workspace.create(builds.prepared / "task", builds, Launcher.of(serve), {}, [], ["cpu"])
    workbench = LocalWorkbench(workspace)
    brief = task_brief(
        command=command,
        workload=Workload(concurrency=4, input_tokens=(16, 16)),
        model_shape=ModelShape(
            dimensions={"hidden": 256, "experts": 4, "experts_per_token": 2}, weight_types={"float16": 1}
        ),
    )
    proposal, patch = await tune.tune(workbench, brief, missing.from_warnings(lines))  # vLLM's own warnings
    print(proposal.title, proposal.summary, proposal.escalation, sep="\n")
    print(*(line for line in patch.decode().splitlines() if line.startswith("+++")), sep="\n")
    assert patch
    print("vLLM logged the sign:", proposal.sign in workbench.last_output, flush=True)

    gated = await gates.Gates(builds, Launcher.of(serve), {}, [patch], proposal.microbench, timing_seconds=0).run(
        task=0
    )
    for gate in gated.gates:
        print(gate.name, "passed" if gate.passed else "failed", gate.detail)


def main():
    os.environ.setdefault("ARBOR_BWRAP", str(programs.find("bwrap")))
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(problems, "_COVERING_SIZES", (1,)),
        mock.patch.object(rounds, "_CONFIGS_PER_ROUND", 4),
        mock.patch.multiple(tune, _MAX_ROUNDS=1, _MICROBENCH_SECONDS=1),
        mock.patch.object(gates, "_MIN_PAIRS", 2),
    ):
        asyncio.run(check(sys.argv[1], Path(folder)))


if __name__ == "__main__":
    main()
