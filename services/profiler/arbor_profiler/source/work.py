"""The profiler's work on patches, from a campaign's state."""

import shutil
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from arbor_eventstore.log import Log
from arbor_profiler import hardware, locks
from arbor_profiler.errors import Fault
from arbor_profiler.output import decisive
from arbor_profiler.process import Launcher
from arbor_profiler.source import workbench
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.gates import Gates
from arbor_profiler.source.place import Place
from arbor_profiler.source.workspace import Workspace
from arbor_schemas.events import PatchGated
from arbor_schemas.state import State
from arbor_schemas.tasks import Task


async def original(folder: Path, state: State) -> Place | None:
    if state.spec.serve.source is None:
        return None
    async with locks.hold(["cpu"]) as held:
        launcher = Launcher.of(state.spec.serve, held)
        try:
            return await Builds(state.spec.serve, folder, state.id).get(launcher, {})
        except Fault as fault:
            raise Fault(
                "error", "\n".join([f"serve.build failed: {fault}", *decisive(launcher.output.text())])
            ) from None


def collect(log: Log, folder: Path) -> None:
    """The copies of campaigns that have ended. Their results name the user's own tree."""
    for state in log.states.values():
        if state.result:
            shutil.rmtree(Builds(state.spec.serve, folder, state.id).folder, ignore_errors=True)


def bench(log: Log, folder: Path) -> AbstractAsyncContextManager[workbench.Bench]:
    return workbench.serving(log, folder, partial(_open_workspace, log, folder))


async def gate(log: Log, folder: Path, state: State, task: Task, held: tuple[int, ...]) -> PatchGated:
    patches = [await log.artifacts.get(digest) for digest in (*state.patches(task.settings), str(task.patch))]
    builds = Builds(state.spec.serve, folder, state.id)
    return await Gates(builds, Launcher.of(state.spec.serve, held), task.settings, patches).run(task.id)


async def _open_workspace(log: Log, folder: Path, state: State, task: Task, place: Path) -> Workspace:
    patches = [await log.artifacts.get(digest) for digest in state.patches(task.settings)]
    builds, launcher = Builds(state.spec.serve, folder, state.id), Launcher.of(state.spec.serve)
    return await Workspace.create(place, builds, launcher, task.settings, patches, hardware.lock_names(state))
