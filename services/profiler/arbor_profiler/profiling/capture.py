"""Takes a server's profile with the best profiler that works. A profiler's failure becomes a note in the profile."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from arbor_profiler.engines import ENGINES
from arbor_profiler.errors import Fault
from arbor_profiler.process.launcher import COMMAND, Launcher
from arbor_profiler.process.output import Output
from arbor_profiler.profiling import hot_kernels, traces
from arbor_profiler.profiling.recorders import Record, Recorders, files_in, fill_placeholders
from arbor_profiler.profiling.sources import SourceTree
from arbor_profiler.profiling.traces import categories
from arbor_profiler.profiling.traffic import Traffic
from arbor_profiler.source.source_copy import SourceCopy
from arbor_schemas.profiles import Phase, Profile
from arbor_schemas.settings import Settings
from arbor_schemas.survey import Survey

StartServer = Callable[[Settings, Launcher], AbstractAsyncContextManager[Traffic]]  # with these settings added

# The names of two profilers, in notes and as folders.
_USER_PROFILER = "serve.profile"
_ENGINE_PROFILER = "torch.profiler"
_GIL_NOTE = (
    "In the sandbox py-spy samples only the thread that holds the GIL: time in PyTorch's operators is missing, "
    "and these shares are of the Python code's time alone."
)
# Limits that keep a profile small enough for an event.
_MAX_KERNELS = 40
_MAX_NAME_LENGTH = 300
_MAX_REASON_LENGTH = 400


@dataclass
class ProfileCapture:
    user_command: Sequence[str]  # `serve.profile`, or empty
    survey: Survey
    launcher: Launcher
    start_server: StartServer
    source_copy: SourceCopy | None = None  # the build that is profiled
    profile: Profile = field(default_factory=lambda: Profile(source="phases"))
    phases: dict[Phase, float] | None = None  # None until the server has served the workload
    notes: list[str] = field(default_factory=list)
    active_profiler: str = ""  # the one that a failure is blamed on

    @property
    def wraps_server(self) -> bool:
        """Whether the user's profiler starts the server. It then runs throughout, so that launch cannot be timed."""
        return COMMAND in self.user_command

    def result(self, fault: Fault | None) -> Profile | None:
        """None if the fault is the server's own, and not a profiler's."""
        if fault:
            if self.phases is None and not self.active_profiler:
                return None
            self._note_failure(fault)
        redact = self.launcher.secrets.redact
        largest = self.profile.kernels[:_MAX_KERNELS]
        kernels = tuple(kernel.model_copy(update={"name": redact(kernel.name)}) for kernel in largest)
        note = " ".join([*self.notes, self.profile.note]).strip()
        profile = self.profile.model_copy(update={"kernels": kernels, "phases": self.phases or {}, "note": note})
        return profile.truncated(_MAX_KERNELS, _MAX_NAME_LENGTH)

    async def launch_and_record(self) -> None:
        """For a trial that only profiles. If the server fails under a profiler, it is launched again without it."""
        async with trace_folder(self.launcher) as folder:
            for launch in (self._launch_wrapped, self._launch_with_engine_profiler):
                try:
                    await launch(folder)
                except Exception as error:
                    if not self.active_profiler:
                        raise
                    self._note_failure(error)
                if self.phases is not None:
                    return
            async with self.start_server({}, self.launcher) as traffic:
                await self._record(traffic, folder, use_engine_profiler=False)

    async def record_after_timing(self, traffic: Traffic, folder: Path, use_engine_profiler: bool) -> None:
        """For a server that has just been measured. It has worked so far, so no later fault fails the trial."""
        self.phases = {}
        await self._record(traffic, folder, use_engine_profiler)

    def engine_settings(self, folder: Path) -> Settings | None:
        """What a launch needs for the engine's profiler to be started later. None if there is no such profiler."""
        (folder / _ENGINE_PROFILER).mkdir()
        return ENGINES[self.survey.engine].profiler_settings(self.survey, folder / _ENGINE_PROFILER)

    def note_engine_profiler_failure(self, error: Exception) -> None:
        """Notes that the server failed under `engine_settings`."""
        self.active_profiler = _ENGINE_PROFILER
        self._note_failure(error)

    async def _launch_wrapped(self, folder: Path) -> None:
        if not self.wraps_server:
            return
        self.active_profiler = _USER_PROFILER
        wrapper = fill_placeholders(self.user_command, folder / _USER_PROFILER)
        async with self.start_server({}, replace(self.launcher, wrapper=wrapper)) as traffic:
            self.phases = await traffic.measure_phases()
            await Recorders(traffic, self.launcher).stop_wrapped_server()
        await self._read_traces(files_in(folder / _USER_PROFILER))

    async def _launch_with_engine_profiler(self, folder: Path) -> None:
        settings = self.engine_settings(folder)
        if settings is None:
            return
        self.active_profiler = _ENGINE_PROFILER if settings else ""
        async with self.start_server(settings, self.launcher) as traffic:
            await self._record(traffic, folder, use_engine_profiler=True)

    async def _record(self, traffic: Traffic, folder: Path, use_engine_profiler: bool) -> None:
        self.phases = await traffic.measure_phases()
        profilers = self._profilers(Recorders(traffic, self.launcher, self.survey.sandbox), use_engine_profiler)
        if not profilers:
            self.notes.append("No profiler can see this engine's kernels; serve.profile can name one.")
        for name, record in profilers.items():
            self.active_profiler = name
            try:
                files = await traffic.server.process.while_alive(record(folder / name))
                await self._read_traces(files)
                if name == "py-spy" and self.survey.sandbox:
                    self.notes.append(_GIL_NOTE)
                return
            except Exception as error:
                self._note_failure(error)

    def _profilers(self, recorders: Recorders, use_engine_profiler: bool) -> dict[str, Record]:
        """The profilers that can attach to a running server, the best first."""
        profilers: dict[str, Record] = {}
        if self.user_command and not self.wraps_server:
            profilers[_USER_PROFILER] = partial(recorders.attach, self.user_command)
        if use_engine_profiler:
            profilers[_ENGINE_PROFILER] = partial(recorders.engine_profiler, ENGINES[self.survey.engine])
        if self.survey.hardware.kind == "cpu":
            profilers |= recorders.samplers()
        return profilers

    async def _read_traces(self, files: list[Path]) -> None:
        profile = await asyncio.to_thread(traces.merge, files)
        profile = categories.for_weights(profile, self.survey.model_shape.weight_types)
        hardware = self.survey.hardware
        self.profile = hot_kernels.explain(profile, hardware, None)  # this stands if the time runs out in the search
        if copy := self.source_copy:
            tree = SourceTree(copy.tree, Path(copy.serve.source or "").name, hardware.kind)
            self.profile = await asyncio.to_thread(hot_kernels.explain, profile, hardware, tree)
        self.active_profiler = ""

    def _note_failure(self, error: Exception) -> None:
        reason = str(error) or type(error).__name__
        if isinstance(error, TimeoutError):
            reason = "it took too long"
        one_line = " ".join(self.launcher.secrets.redact(reason).split())
        self.notes.append(f"{self.active_profiler or 'Profiling'} failed: {one_line[:_MAX_REASON_LENGTH].rstrip('.')}.")
        self.active_profiler = ""


@asynccontextmanager
async def trace_folder(launcher: Launcher) -> AsyncIterator[Path]:
    """A temporary folder. Traces are large, so a guard removes it even if this process is killed."""
    with tempfile.TemporaryDirectory(prefix="arbor-profile-", ignore_cleanup_errors=True) as folder:
        cleaner = Launcher(launcher.cwd, launcher.secrets, Output(launcher.secrets))
        async with cleaner.start("the cleaner", ["true"], stop=["rm", "-rf", folder]):
            yield Path(folder)
