"""A copy of the source, and how commands run against it: in the sandbox where there is one."""

import asyncio
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware
from arbor_profiler.process.launcher import Launcher, Process
from arbor_profiler.process.secrets import Secrets
from arbor_profiler.source import sandbox
from arbor_schemas.build_commands import SOURCE
from arbor_schemas.references import REFERENCE
from arbor_schemas.spec import Serve

_INHERITED = re.compile(
    r"PATH|LANG|LC_\w+|TZ|CC|CXX|C\w*FLAGS|LD_LIBRARY_PATH|PYTHONPATH|HF_HOME|HF_HUB_CACHE"
    r"|(CUDA|HIP|ROCR|ROCM|HSA|NCCL|OMP|GOMP|KMP|GGML|LLAMA_ARG|VLLM|SGLANG|TORCH|PYTORCH|CMAKE)_\w+"
)
_SUSPECT = re.compile(r"KEY|TOKEN(?!S)|SECRET|PASS|AUTH|CREDENTIAL")  # wide: patched code gets no benefit of the doubt
_MEMORY_SHARE = 0.5  # of the host's, for a build or a specialist's command
_LARGEST_FILE = 16 << 30


@dataclass(frozen=True)
class Place:
    serve: Serve
    tree: Path
    prepared: Path  # the profiler's folder, which lies in the home

    @property
    def path(self) -> Path:
        """Where commands see the copy."""
        return Path(str(self.serve.source)) if sandbox.program() else self.tree

    @property
    def confinement(self) -> dict[str, str]:
        """The variables that keep a command on the GPUs whose locks it holds."""
        return hardware.confine(gpus) if (gpus := hardware.gpus(self.serve)) else {}

    def enter(
        self,
        launcher: Launcher,
        trusted: Sequence[str] = (),
        writable: bool = False,
        devices: bool = False,
        scratch: Path | None = None,
        outputs: Sequence[Path] = (),
    ) -> Launcher:
        """A writable one also starts in the copy. What the `trusted` words name, and they alone, is made readable."""
        launcher = replace(launcher, cwd=self.tree if writable else launcher.cwd, source=str(self.path))
        if not sandbox.program():
            package = self.tree.parent if (self.tree / "__init__.py").exists() else self.tree
            paths = os.pathsep.join(filter(None, (str(package), launcher.environment.get("PYTHONPATH"))))
            return replace(launcher, overlay={"PYTHONPATH": paths})
        cwd, keyless = Path(self.serve.cwd).absolute(), Secrets(_keyless(launcher.secrets.environment, self.serve))
        words = [keyless.resolve(text) for text in (*trusted, *self.serve.env.values())]
        named = [path for path in sandbox.named(words, cwd) if not path.is_relative_to(self.path)]
        hub = Path(keyless.environment["HF_HUB_CACHE"])
        readable = [*sandbox.toolchains(keyless.environment, words), *named, *map(Path, self.serve.readable), hub]
        mounts = [("--ro-bind", path, path) for path in named if path.is_relative_to(self.prepared)]
        mounts += [("--bind" if writable else "--ro-bind", self.tree, self.path)]
        mounts += [("--bind", scratch, Path(sandbox.HOME))] if scratch else []
        mounts += [("--bind", path, path) for path in outputs]
        prefix = sandbox.wrap(self.path if writable else cwd, readable, [self.prepared.parent], mounts, devices)
        return replace(launcher, secrets=keyless, sandbox=prefix)


def own_command(serve: Serve) -> tuple[str, ...]:
    """On the user's own tree."""
    return tuple(word.replace(SOURCE, serve.source or SOURCE) for word in serve.command)


def _keyless(environment: Mapping[str, str], serve: Serve) -> dict[str, str]:
    """A key that the command asks for is replaced by one made up for this launch."""
    referred = REFERENCE.findall(" ".join((*serve.command, *serve.env.values())))
    kept = {name: value for name, value in environment.items() if _INHERITED.fullmatch(name) or name in referred}
    made_up = {name: secrets.token_hex(16) for name in referred if _SUSPECT.search(name)}
    hub = Path(environment.get("HF_HOME") or Path.home() / ".cache/huggingface", "hub")
    defaults = {"HOME": sandbox.HOME, "HF_HUB_CACHE": str(hub), "HF_HUB_OFFLINE": "1"}
    return defaults | {name: value for name, value in kept.items() if not _SUSPECT.search(name)} | made_up


async def run_limited(launcher: Launcher, words: Sequence[str], seconds: float) -> None:
    """Raises `Fault` unless it succeeds within the limits on time and memory. The launcher bounds its output."""
    limits = ("prlimit", f"--fsize={_LARGEST_FILE}", "--core=0", "--")
    launcher = replace(launcher, sandbox=(*launcher.sandbox, *limits)) if launcher.sandbox else launcher
    async with launcher.start(Path(words[0]).name, words) as process:
        watch, ended = asyncio.create_task(_outgrow(process)), asyncio.create_task(process.wait())
        try:
            await asyncio.wait([watch, ended], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if not ended.done():
                raise Fault("error", f"{process.name} took too much {'memory' if watch.done() else 'time'}")
            if ended.result() != 0:
                raise process.fault(ended.result())
        finally:
            watch.cancel()
            ended.cancel()


async def _outgrow(process: Process) -> None:
    used, limit = 0, _MEMORY_SHARE * psutil.virtual_memory().total
    while used < limit:
        await asyncio.sleep(0.25)
        with suppress(psutil.Error):
            used = sum(member.memory_info().rss for member in process.family())
