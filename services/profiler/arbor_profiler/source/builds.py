"""Built copies of the source, one for each set of build options and patches. Each starts from a nearer one."""

import asyncio
import hashlib
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from arbor_common import trees
from arbor_profiler.errors import Fault
from arbor_profiler.host import locks
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.source import sandbox
from arbor_profiler.source.place import Place, run_limited
from arbor_schemas import build_commands
from arbor_schemas.settings import BUILD, Settings
from arbor_schemas.spec import Serve
from arbor_schemas.state import State

_SECONDS = 4 * 3600  # the campaign's own budget ends a build sooner
_SWITCH = re.compile(r"^([A-Z]\w+):BOOL=(\w+)$", re.MULTILINE)
_MOST_OPTIONS = 300


@dataclass(frozen=True)
class Builds:
    serve: Serve
    prepared: Path
    campaign: str
    packed: bool = False  # the source came by digest, and the user's own tree is on another host

    @classmethod
    def of(cls, state: State, prepared: Path) -> "Builds":
        return cls(state.spec.serve, prepared, state.id, "source" in state.started.inputs)

    @property
    def folder(self) -> Path:
        return self.prepared / "sources" / self.campaign

    @property
    def origin(self) -> Path:
        return self.folder / "origin" if self.packed else Path(str(self.serve.source))

    def place_of(self, settings: Settings, digests: Sequence[str]) -> Path:
        return self.folder / hashlib.sha256(repr((_options(settings), list(digests))).encode()).hexdigest()[:16]

    def latest_first(self) -> list[Path]:
        marks = sorted(self.folder.glob("*/built"), key=lambda mark: -mark.stat().st_mtime)
        return [mark.parent for mark in marks]

    async def get(self, launcher: Launcher, settings: Settings, patches: Sequence[bytes] = ()) -> Place:
        self.folder.mkdir(parents=True, exist_ok=True)
        async with locks.on(self.folder):  # trials on other GPUs may want the same build
            return await self._get(launcher, _options(settings), patches)

    async def _get(self, launcher: Launcher, options: Settings, patches: Sequence[bytes]) -> Place:
        folder = self.place_of(options, [hashlib.sha256(patch).hexdigest() for patch in patches])
        place = Place(self.serve, folder / Path(str(self.serve.source)).name, self.prepared)
        if not (folder / "built").exists():
            nearest = (options, patches[:-1]) if patches else ({}, ())
            base = (await self._get(launcher, *nearest)).tree if options or patches else self.origin
            try:
                await asyncio.to_thread(self._lay_out, base, place.tree, patches[-1:])
                await self.build(place, launcher, options)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        (folder / "built").touch()
        return place

    def _lay_out(self, base: Path, tree: Path, patches: Sequence[bytes]) -> None:
        shutil.rmtree(tree.parent, ignore_errors=True)
        trees.copy(base, tree, builds=sandbox.program() is not None)
        try:
            for patch in patches:
                trees.apply(tree, patch)
        except trees.PatchError as error:
            raise Fault("error", str(error)) from None

    async def build(self, place: Place, launcher: Launcher, settings: Settings, seconds: float = _SECONDS) -> None:
        commands = build_commands.commands(self.serve, settings)
        inside = place.enter(
            replace(launcher, env={}), [word for words in self.serve.build for word in words], writable=True
        )
        for words in commands:
            await run_limited(inside, words, seconds)


def _options(settings: Settings) -> Settings:
    return {key: value for key, value in sorted(settings.items()) if key.startswith(BUILD)}


def options(place: Place) -> Settings:
    """The switches of a CMake build, as they stand."""
    caches = sorted(
        place.tree.glob("*/CMakeCache.txt"), key=lambda path: path.parent.name != build_commands.folder(place.serve)
    )
    found = (
        _SWITCH.findall(caches[0].read_text(errors="replace"))
        if caches and build_commands.takes_options(place.serve)
        else []
    )
    spelt = {BUILD + name: "ON" if value.upper() in ("ON", "TRUE", "1", "YES") else "OFF" for name, value in found}
    return dict(list(spelt.items())[:_MOST_OPTIONS])
