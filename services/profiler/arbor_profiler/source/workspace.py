"""One task's copy of the source, its scratch space, and the original build. Whatever runs there runs in the sandbox."""

import asyncio
import hashlib
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from arbor_common import trees
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware, locks, occupancy
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import Output
from arbor_profiler.source import build_output, rehearsal, sandbox, toolchains
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.gates import Gates
from arbor_profiler.source.limits import run_with_limits
from arbor_profiler.source.sandbox import Mount
from arbor_profiler.source.source_copy import SourceCopy
from arbor_profiler.source.task_files import TaskFile
from arbor_schemas.measurements import Measurement
from arbor_schemas.microbench import Microbench
from arbor_schemas.settings import Settings
from arbor_schemas.spec import Goal, Serve

ORIGINAL = Path("/original")
_EARLIER_PATCH = "/tmp/earlier.patch"
_EARLIER_BENCH = "/tmp/bench"
_MAX_SECONDS = 1800  # for one command
_SEARCH_SECONDS = 60
_OUTPUT_BYTES_PER_END = 30_000
_BUILD_BYTES_PER_END = 4_000_000  # before it is condensed
_LOW_PRIORITY = ("nice", "-n", "10")  # for brief work that holds no lock, and so may run beside a timed run
_DIFF_ATTEMPTS = 3  # git fails if a running command removes a file under it

# Launches the build with these patches, with prompts from this seed, on these GPUs, and under these locks.
Launch = Callable[[Sequence[bytes], int, Sequence[str], tuple[int, ...]], Awaitable[Measurement]]


@dataclass
class Workspace:
    copy: SourceCopy
    original: SourceCopy  # the baseline's build, which the copy was made from
    builds: Builds
    launcher: Launcher
    settings: Settings
    patches: Sequence[bytes]  # the baseline's
    devices: list[str]  # the names of their locks
    notice: str = ""  # for the specialist, with its next answer
    _workload_runs: rehearsal.WorkloadRuns = field(default_factory=rehearsal.WorkloadRuns)
    _workload_seed: int = field(default_factory=partial(secrets.randbits, 31))
    _command_turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    _git_turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    async def create(
        cls,
        folder: Path,
        builds: Builds,
        launcher: Launcher,
        settings: Settings,
        patches: Sequence[bytes],
        devices: list[str],
        edits: bytes | None = None,
        microbench: Microbench | None = None,
    ) -> "Workspace":
        """`edits` and `microbench` are those of the task that this one retries."""
        original = await _baseline_build(builds, launcher, settings, patches, devices)
        copy = replace(original, tree=folder / original.tree.name, patched=True)
        workspace = cls(copy, original, builds, launcher, settings, patches, devices)
        workspace._scratch.mkdir(parents=True)
        if sandbox.find_bwrap():
            words = [*_LOW_PRIORITY, "cp", "-a", "--reflink=auto", "--", str(original.tree), str(copy.tree)]
            await replace(launcher, cwd=folder, env={}, verbatim=True).output_of(words, _MAX_SECONDS)
        else:
            await asyncio.to_thread(trees.copy, original.tree, copy.tree, builds=False)
        await workspace._git(trees.snapshot_commands)
        if edits:
            await workspace._resume(edits)
        for name, text in microbench.files.items() if microbench else ():
            workspace.edit(f"{_EARLIER_BENCH}/{name}", "", text)
        return workspace

    def file(self, path: str) -> TaskFile:
        roots = {
            Path(): self.copy.tree,
            self.copy.visible_path: self.copy.tree,  # as compilers name it
            ORIGINAL: self.original.tree,
            sandbox.TMP: self._scratch,
        }
        return TaskFile.locate(path, roots)

    def read(self, path: str, first_line: int, lines: int) -> str:
        return self.file(path).show(first_line, lines)

    def edit(self, path: str, old: str, new: str) -> str:
        file = self.file(path)
        if file.root == self.original.tree:
            raise Fault("error", f"{ORIGINAL} is read-only; edit {file.relative} in your copy")
        if old:
            text = file.read_text()
            if (count := text.count(old)) != 1:
                raise Fault("error", f"`old` occurs {count} times in {path}; it must occur once")
            new = text.replace(old, new)
        file.write(new.encode())
        return f"edited {path}"

    async def search(self, pattern: str, path: str) -> str:
        file = self.file(path)
        output = Output(self.launcher.secrets, _OUTPUT_BYTES_PER_END)
        launcher = replace(self.launcher, output=output, env={}, verbatim=True)
        # Only the folder to search is mounted, and as a tree: a command may be using the scratch space as its /tmp.
        inside = replace(self.copy, tree=file.root).launcher(launcher, writable=True)
        options = ["-rnIEH", "--exclude-dir=CMakeFiles", "--max-count=50", "-e", pattern]
        try:
            await run_with_limits(inside, [*_LOW_PRIORITY, "grep", *options, "--", str(file.relative)], _SEARCH_SECONDS)
        except Fault as fault:
            if fault.exit_code == 1:
                return "no line matches"
            return f"{output.text()}\nthe search failed: {fault}"
        prefix = "" if file.root == self.copy.tree else f"{file.shown_root}/"
        return "\n".join(prefix + line.removeprefix("./") for line in output.text().splitlines())

    async def diff(self) -> str:
        for _ in range(_DIFF_ATTEMPTS - 1):
            try:
                return await self._diff()
            except Fault:
                await asyncio.sleep(0.2)
        return await self._diff()

    async def run(self, words: Sequence[str], seconds: float, device: bool, original: bool = False) -> tuple[bool, str]:
        """Whether the command succeeded, and its output. With `original`, that build takes the place of the copy."""
        if not words:
            raise Fault("error", "give a program and its arguments")
        output = Output(self.launcher.secrets, _OUTPUT_BYTES_PER_END)
        try:
            async with self._turn(device) as (serve, held):
                tree = replace(self.original if original else self.copy, serve=serve)
                inside = self._command_launcher(tree, replace(self.launcher, output=output, locks=held), device)
                await run_with_limits(inside, words, min(seconds or _MAX_SECONDS, _MAX_SECONDS))
        except Fault as fault:
            return False, f"{output.text()}\n{fault}"
        return True, output.text()

    async def build(self) -> tuple[bool, str]:
        output = Output(self.launcher.secrets, _BUILD_BYTES_PER_END)
        failure = ""
        try:
            async with self._turn(device=False) as (_, held):
                launcher = replace(self.launcher, output=output, locks=held)
                await self.builds.build(self.copy, launcher, self.settings, _MAX_SECONDS)
        except Fault as fault:
            failure = str(fault)
        self.file("/tmp/build.log").write(output.text().encode())
        edited = build_output.edited_files(await self.diff())
        condensed = await asyncio.to_thread(build_output.condense, output.text(), edited, not failure)
        return not failure, "\n".join(filter(None, (condensed, failure, "All of the output is in /tmp/build.log.")))

    async def gates(
        self, task: int, microbench: Microbench | None, needed: Settings, timing_seconds: float
    ) -> tuple[bool, str]:
        """The gates build the diff afresh, as they will when it is handed in. Both builds get the `needed` settings."""
        edits = (await self.diff()).encode()
        if not edits:
            raise Fault("error", "there is no edit to test yet")
        async with self._turn(device=True) as (serve, held):
            launcher = replace(self.launcher.with_new_output(), locks=held)
            builds = replace(self.builds, serve=serve)
            patches = [*self.patches, edits]
            gated = await Gates(builds, launcher, self.settings | needed, patches, microbench, timing_seconds).run(task)
        return rehearsal.describe_gates(gated)

    async def workload(self, launch: Launch, goal: Goal, needed: Settings) -> tuple[bool, str]:
        """`launch` must apply the `needed` settings."""
        self._workload_runs.require_one()
        edits = (await self.diff()).encode()
        async with self._turn(device=True) as (serve, held):
            if edits:
                await self._build_afresh(edits, needed, held)
            gpus = () if self._on_cpu else tuple(gpu.uuid for gpu in hardware.campaign_gpus(serve))
            return await self._workload_runs.run(
                lambda patches: launch(patches, self._workload_seed, gpus, held),
                self.patches,
                edits,
                needed,
                gpus,
                goal,
            )

    @property
    def _scratch(self) -> Path:
        return self.copy.tree.with_name(".scratch")

    @property
    def _on_cpu(self) -> bool:
        return self.devices == [locks.CPU]

    @asynccontextmanager
    async def _turn(self, device: bool) -> AsyncIterator[tuple[Serve, tuple[int, ...]]]:
        """Yields `serve`, narrowed to the idle GPUs if they are asked for, and the locks.

        On a CPU every command waits, since it would share the cores with what is being measured.
        """
        async with self._command_turn, locks.hold(self.devices if device or self._on_cpu else []) as held:
            serve = await occupancy.on_idle_gpus(self.copy.serve) if device and not self._on_cpu else self.copy.serve
            if serve is None:
                raise Fault("host", "other programs occupy every GPU; try again later")
            yield serve, held

    def _command_launcher(self, tree: SourceCopy, launcher: Launcher, device: bool) -> Launcher:
        command = [launcher.resolve(word) for word in tree.serve.command[:1]]
        path = toolchains.path_with_python(os.environ.get("PATH", os.defpath), launcher.which(command[0]))
        env = {**tree.search_paths, **tree.gpu_variables, "PATH": path, "ORIGINAL": str(ORIGINAL)}
        if not sandbox.find_bwrap():
            env |= {"ORIGINAL": str(self.original.tree), "TMPDIR": str(self._scratch)}
        mounts = [Mount(self.original.tree, ORIGINAL, writable=False)]
        if tree.tree == self.original.tree:
            mounts.append(Mount(tree.tree, tree.visible_path, writable=False))
        launcher = replace(launcher, env=env, verbatim=True)
        return tree.launcher(launcher, tree.serve.command, True, device, mounts=mounts, scratch=self._scratch)

    async def _build_afresh(self, edits: bytes, needed: Settings, held: tuple[int, ...]) -> None:
        """So that a patch that does not compile costs no run of the workload."""
        launcher = replace(self.launcher.with_new_output(), locks=held)
        try:
            await self.builds.get(launcher, self.settings | needed, [*self.patches, edits])
        except Fault as fault:
            raise Fault("error", f"your edits do not build ({fault}); `build` shows why") from None

    async def _resume(self, edits: bytes) -> None:
        """After the snapshot, so that the edits are this task's own."""
        self.file(_EARLIER_PATCH).write(edits)
        try:
            await asyncio.to_thread(trees.apply, self.copy.tree, edits)
        except trees.PatchError as error:
            self.notice = f"Your copy is without the earlier edits, which are in {_EARLIER_PATCH}, since {error}"

    async def _diff(self) -> str:
        async with self._git_turn:
            history = await self._git(trees.diff_commands)
            try:
                return TaskFile(history, Path("patch"), Path()).read_text()
            except Fault as fault:
                raise Fault("error", f"the {fault}; move generated files from your copy to /tmp") from None

    async def _git(self, commands: Callable[[Path], list[list[str]]]) -> Path:
        """Runs git, and returns the folder of its history, which the specialist cannot reach.

        git reads a tree that the specialist controls, so it runs in the sandbox too.
        """
        history = self.copy.tree.with_name(".history")
        history.mkdir(exist_ok=True)
        (history / "index.lock").unlink(missing_ok=True)  # of a call that was cancelled
        launcher = replace(self.launcher.with_new_output(), env={})
        inside = self.copy.launcher(launcher, writable=True, home=history)
        try:
            for words in commands(Path(sandbox.HOME) if inside.sandbox else history):
                await run_with_limits(inside, [*_LOW_PRIORITY, *words], _MAX_SECONDS)
        except Fault as fault:
            raise Fault("error", f"git failed: {launcher.output.text() or fault}") from None
        return history


async def _baseline_build(
    builds: Builds, launcher: Launcher, settings: Settings, patches: Sequence[bytes], devices: list[str]
) -> SourceCopy:
    """Waits only if this host has not built it yet, and then for no GPU."""
    folder = builds.folder_for(settings, [hashlib.sha256(patch).hexdigest() for patch in patches])
    if folder in builds.most_recent_first():
        return SourceCopy(builds.serve, folder / Path(str(builds.serve.source)).name, builds.prepared, bool(patches))
    async with locks.hold(devices if devices == [locks.CPU] else []) as held:
        return await builds.get(replace(launcher, locks=held), settings, patches)
