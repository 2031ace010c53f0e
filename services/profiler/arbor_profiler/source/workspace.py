"""One task's copy of the source. Whatever runs there runs in the sandbox, one command at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from arbor_common import trees
from arbor_profiler.errors import Fault
from arbor_profiler.host import locks
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import Output
from arbor_profiler.source import sandbox
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.place import Place, run_limited
from arbor_schemas.settings import Settings

_LONGEST = 1800  # seconds for one command
_OUTPUT = 30_000  # bytes from each end
_MOST_LINES, _LARGEST = 2000, 2_000_000  # to read at once; bytes in a file to edit, or in a patch


@dataclass
class Workspace:
    place: Place
    builds: Builds
    launcher: Launcher
    settings: Settings
    devices: list[str]  # their locks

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
            place = replace(base, tree=folder / base.tree.name)
            await asyncio.to_thread(trees.copy, base.tree, place.tree, sandbox.program() is not None)
        workspace = cls(place, builds, launcher, settings, devices)
        await workspace._git(trees.remember)
        return workspace

    def read(self, path: str, first_line: int, lines: int) -> str:
        if (target := self._inside(path)).is_dir():
            return "\n".join(
                sorted(entry.name + "/" * entry.is_dir() for entry in islice(target.iterdir(), _MOST_LINES))
            )
        start = max(first_line, 1)
        chosen = self._text(target).splitlines()[start - 1 :][: min(lines or _MOST_LINES, _MOST_LINES)]
        return "\n".join(f"{number}\t{line}" for number, line in enumerate(chosen, start))

    def edit(self, path: str, old: str, new: str) -> str:
        target = self._inside(path)
        text = self._text(target) if old or target.exists() else ""
        if old and (count := text.count(old)) != 1:
            raise Fault("error", f"`old` occurs {count} times in {path}; it must occur once")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes((text.replace(old, new) if old else new).encode())
        return f"edited {path}"

    async def search(self, pattern: str, path: str) -> str:
        relative = self._inside(path).relative_to(self.place.tree)
        words = ["grep", "-rnIE", "--exclude-dir=CMakeFiles", "--max-count=50", "-e", pattern, "--", str(relative)]
        return (await self.run(words, 60, device=False))[1]

    async def run(self, words: Sequence[str], seconds: float, device: bool) -> tuple[bool, str]:
        if not words:
            raise Fault("error", "give a program and its arguments")

        def command(launcher: Launcher) -> Awaitable[None]:
            inside = self.place.enter(
                replace(launcher, env=self.place.confinement), self.place.serve.command, writable=True, devices=device
            )
            return run_limited(replace(inside, verbatim=True), words, min(seconds or _LONGEST, _LONGEST))

        return await self._attempt(command, device)

    async def build(self) -> tuple[bool, str]:
        return await self._attempt(
            lambda launcher: self.builds.build(self.place, launcher, self.settings, _LONGEST), False
        )

    async def diff(self) -> str:
        return self._text(await self._git(trees.compare) / "patch")

    async def _attempt(self, command: Callable[[Launcher], Awaitable[None]], device: bool) -> tuple[bool, str]:
        """On a CPU every command waits its turn, since it would share the cores with what is being measured."""
        output = Output(self.launcher.secrets, _OUTPUT)
        async with locks.hold(self.devices if device or self.devices == [locks.CPU] else []) as held:
            try:
                await command(replace(self.launcher, output=output, locks=held))
            except Fault as fault:
                return False, f"{output.text()}\n{fault}"
        return True, output.text()

    async def _git(self, commands: Callable[[Path], list[list[str]]]) -> Path:
        """Its store is out of the specialist's reach, and the tree that it reads is the specialist's: so, sandboxed."""
        (store := self.place.tree.parent / ".history").mkdir(exist_ok=True)

        async def run(launcher: Launcher) -> None:
            inside = self.place.enter(replace(launcher, env={}), writable=True, scratch=store)
            for words in commands(Path(sandbox.HOME) if inside.sandbox else store):
                await run_limited(inside, words, _LONGEST)

        succeeded, output = await self._attempt(run, False)
        if not succeeded:
            raise Fault("error", output)
        return store

    def _inside(self, path: str) -> Path:
        """No link is followed at all: a command can plant them, and `resolve` is fooled by a loop of them."""
        target = self.place.tree
        for part in Path(path).parts:
            if part in ("..", "/") or (target := target / part).is_symlink():
                raise Fault("error", f"{path} is a link, or lies outside your copy of the source")
        return target

    def _text(self, file: Path) -> str:
        if file.is_symlink() or not file.is_file() or file.stat().st_size > _LARGEST:
            raise Fault("error", f"{file.name} is not a file of at most 2 MB")
        return file.read_bytes().decode()
