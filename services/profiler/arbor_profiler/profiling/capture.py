"""A server's profile, by the best source that works. A profiler's failure is only ever a note."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from arbor_profiler.engines import ENGINES
from arbor_profiler.errors import Fault
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import Output
from arbor_profiler.profiling import traces
from arbor_profiler.profiling.recorders import Record, Recorders, filled, written
from arbor_profiler.profiling.traffic import Traffic
from arbor_schemas.profiles import Phase, Profile
from arbor_schemas.settings import Settings
from arbor_schemas.survey import Survey

Start = Callable[[Settings, Launcher], AbstractAsyncContextManager[Traffic]]  # the server, with these settings added

_OWN, _ENGINE = "serve.profile", "torch.profiler"  # in notes, and as folders
_KERNELS, _NAME, _REASON = 40, 300, 400  # so that a profile fits in an event


def wraps(command: Sequence[str]) -> bool:
    """Such a profiler runs for the server's whole life, so nothing can be timed in its launch."""
    return "{command}" in command


@dataclass
class Capture:
    command: Sequence[str]  # the user's own profiler, if any
    survey: Survey
    launcher: Launcher
    start: Start
    found: Profile = field(default_factory=lambda: Profile(source="phases"))
    phases: dict[Phase, float] | None = None
    notes: list[str] = field(default_factory=list)
    trying: str = ""  # the profiler that a failure would be put down to

    def result(self, fault: Fault | None) -> Profile | None:
        """None if the fault is the server's own."""
        if fault and self.phases is None and not self.trying:
            return None
        if fault:
            self._excuse(fault)
        redact = self.launcher.secrets.redact
        kernels = tuple(k.model_copy(update={"name": redact(k.name)}) for k in self.found.kernels[:_KERNELS])
        note = " ".join([*self.notes, self.found.note]).strip()
        profile = self.found.model_copy(update={"kernels": kernels, "phases": self.phases or {}, "note": note})
        return profile.brief(_KERNELS, _NAME)

    async def run(self) -> None:
        """A profiler that keeps the server from serving is left out of the next launch."""
        async with scratch(self.launcher) as folder:
            for launch in (self._wrapped, self._with_engine):
                try:
                    await launch(folder)
                except Exception as error:
                    if not self.trying:
                        raise
                    self._excuse(error)
                if self.phases is not None:
                    return
            await self._attached(folder)

    async def _wrapped(self, folder: Path) -> None:
        if wraps(self.command):
            self.trying = _OWN
            async with self.start({}, replace(self.launcher, wrapper=filled(self.command, folder / _OWN))) as traffic:
                self.phases = await traffic.phases()
                await Recorders(traffic, self.launcher).unwrap()
            await self._read(written(folder / _OWN))

    def engine_settings(self, folder: Path) -> Settings | None:
        """What a launch needs for the engine's profiler to be started later. None if there is no such profiler."""
        (folder / _ENGINE).mkdir()
        return ENGINES[self.survey.engine].profiling(self.survey, folder / _ENGINE)

    def without_engine(self, error: Exception) -> None:
        """Notes that the server failed under those settings."""
        self.trying = _ENGINE
        self._excuse(error)

    async def follow(self, traffic: Traffic, folder: Path, with_engine: bool) -> None:
        """In a launch that has been measured. The server has proved sound, so no fault is its own any more."""
        self.phases = {}
        await self._record(traffic, folder, with_engine)

    async def _with_engine(self, folder: Path) -> None:
        if (settings := self.engine_settings(folder)) is not None:
            self.trying = _ENGINE if settings else ""
            await self._attached(folder, settings)

    async def _attached(self, folder: Path, settings: Settings | None = None) -> None:
        """`settings` are those of the engine's profiler, if that is to be used."""
        async with self.start(settings or {}, self.launcher) as traffic:
            await self._record(traffic, folder, settings is not None)

    async def _record(self, traffic: Traffic, folder: Path, with_engine: bool) -> None:
        self.phases = await traffic.phases()
        for name, record in self._sources(Recorders(traffic, self.launcher), with_engine).items():
            try:
                self.trying = name
                await self._read(await traffic.server.process.outlives(record(folder / name)))
                return
            except Exception as error:
                self._excuse(error)

    def _sources(self, recorders: Recorders, with_engine: bool) -> dict[str, Record]:
        sources: dict[str, Record] = {}
        if self.command and not wraps(self.command):
            sources[_OWN] = partial(recorders.attach, self.command)
        if with_engine:
            sources[_ENGINE] = partial(recorders.engine, ENGINES[self.survey.engine])
        if self.survey.hardware.kind == "cpu":
            sources |= recorders.samplers()
        if not sources:
            self.notes.append("No profiler can see this engine's kernels; serve.profile can name one.")
        return sources

    async def _read(self, files: list[Path]) -> None:
        self.found = await asyncio.to_thread(traces.merge, files)
        self.trying = ""

    def _excuse(self, error: Exception) -> None:
        reason = "it took too long" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
        reason = " ".join(self.launcher.secrets.redact(reason).split())[:_REASON].rstrip(".")
        self.notes.append(f"{self.trying or 'Profiling'} failed: {reason}.")
        self.trying = ""


@asynccontextmanager
async def scratch(launcher: Launcher) -> AsyncIterator[Path]:
    """Traces are large, so a guard removes the folder even if this process is killed."""
    with tempfile.TemporaryDirectory(prefix="arbor-profile-", ignore_cleanup_errors=True) as folder:
        cleaner = Launcher(launcher.cwd, launcher.secrets, Output(launcher.secrets))
        async with cleaner.start("the cleaner", ["true"], stop=["rm", "-rf", folder]):
            yield Path(folder)
