"""One task's copy of the source. Whatever runs there runs in the sandbox, one command at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from arbor_common import trees
from arbor_profiler.errors import Fault
from arbor_profiler.host import locks, occupancy
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import Output
from arbor_profiler.source import sandbox
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.limits import run_with_limits
from arbor_profiler.source.source_copy import SourceCopy
from arbor_schemas.settings import Settings

_MAX_SECONDS = 1800  # for one command
_OUTPUT_BYTES_PER_END = 30_000
_MAX_LINES = 2000  # to read at once
_MAX_FILE_BYTES = 2_000_000  # of a file to edit, or of a patch


@dataclass
class Workspace:
    copy: SourceCopy
    builds: Builds
    launcher: Launcher
    settings: Settings
    devices: list[str]  # the names of their locks

    @classmethod
    async def create(
        cls,
        folder: Path,
        builds: Builds,
        launcher: Launcher,
        settings: Settings,
        patches: Sequence[bytes],
        devices: list[str],
    ) -> "Workspace":
        async with locks.hold(devices) as held:
            base = await builds.get(replace(launcher, locks=held), settings, patches)
            copy = replace(base, tree=folder / base.tree.name)
            await asyncio.to_thread(trees.copy, base.tree, copy.tree, sandbox.find_bwrap() is not None)
        workspace = cls(copy, builds, launcher, settings, devices)
        await workspace._git(trees.snapshot_commands)
        return workspace

    def read(self, path: str, first_line: int, lines: int) -> str:
        """A file's numbered lines, or a folder's listing."""
        target = self._resolve(path)
        if target.is_dir():
            entries = islice(target.iterdir(), _MAX_LINES)
            return "\n".join(sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries))
        start = max(first_line, 1)
        count = min(lines or _MAX_LINES, _MAX_LINES)
        chosen = self._read_text(target).splitlines()[start - 1 :][:count]
        return "\n".join(f"{number}\t{line}" for number, line in enumerate(chosen, start))

    def edit(self, path: str, old: str, new: str) -> str:
        target = self._resolve(path)
        text = self._read_text(target) if old or target.exists() else ""
        count = text.count(old)
        if old and count != 1:
            raise Fault("error", f"`old` occurs {count} times in {path}; it must occur once")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes((text.replace(old, new) if old else new).encode())
        return f"edited {path}"

    async def search(self, pattern: str, path: str) -> str:
        relative = self._resolve(path).relative_to(self.copy.tree)
        words = ["grep", "-rnIE", "--exclude-dir=CMakeFiles", "--max-count=50", "-e", pattern, "--", str(relative)]
        _, output = await self.run(words, 60, device=False)
        return output

    async def run(self, words: Sequence[str], seconds: float, device: bool) -> tuple[bool, str]:
        """Whether the command succeeded, and its output."""
        if not words:
            raise Fault("error", "give a program and its arguments")

        async def command(launcher: Launcher) -> None:
            on_gpus = device and self.devices != [locks.CPU]
            serve = await occupancy.on_idle_gpus(self.copy.serve) if on_gpus else self.copy.serve
            if serve is None:
                raise Fault("host", "other programs occupy every GPU; try again later")
            launcher = replace(launcher, env=replace(self.copy, serve=serve).gpu_variables, verbatim=True)
            inside = self.copy.launcher(launcher, self.copy.serve.command, writable=True, devices=device)
            await run_with_limits(inside, words, min(seconds or _MAX_SECONDS, _MAX_SECONDS))

        return await self._run_under_locks(command, device)

    async def build(self) -> tuple[bool, str]:
        async def command(launcher: Launcher) -> None:
            await self.builds.build(self.copy, launcher, self.settings, _MAX_SECONDS)

        return await self._run_under_locks(command, device=False)

    async def diff(self) -> str:
        history = await self._git(trees.diff_commands)
        return self._read_text(history / "patch")

    async def _run_under_locks(self, command: Callable[[Launcher], Awaitable[None]], device: bool) -> tuple[bool, str]:
        """On a CPU every command waits its turn, since it would share the cores with what is being measured."""
        output = Output(self.launcher.secrets, _OUTPUT_BYTES_PER_END)
        needs_locks = device or self.devices == [locks.CPU]
        async with locks.hold(self.devices if needs_locks else []) as held:
            try:
                await command(replace(self.launcher, output=output, locks=held))
            except Fault as fault:
                return False, f"{output.text()}\n{fault}"
        return True, output.text()

    async def _git(self, commands: Callable[[Path], list[list[str]]]) -> Path:
        """Runs git, and returns the folder of its history, which the specialist cannot reach.

        git reads a tree that the specialist controls, so it runs in the sandbox too.
        """
        history = self.copy.tree.parent / ".history"
        history.mkdir(exist_ok=True)

        async def run(launcher: Launcher) -> None:
            inside = self.copy.launcher(replace(launcher, env={}), writable=True, home=history)
            for words in commands(Path(sandbox.HOME) if inside.sandbox else history):
                await run_with_limits(inside, words, _MAX_SECONDS)

        succeeded, output = await self._run_under_locks(run, device=False)
        if not succeeded:
            raise Fault("error", output)
        return history

    def _resolve(self, path: str) -> Path:
        """A path inside the copy. No link is followed: a command can plant them, and a loop fools `Path.resolve`."""
        target = self.copy.tree
        for part in Path(path).parts:
            target = target / part
            if part in ("..", "/") or target.is_symlink():
                raise Fault("error", f"{path} is a link, or lies outside your copy of the source")
        return target

    def _read_text(self, file: Path) -> str:
        if file.is_symlink() or not file.is_file() or file.stat().st_size > _MAX_FILE_BYTES:
            raise Fault("error", f"{file.name} is not a file of at most 2 MB")
        return file.read_bytes().decode()
