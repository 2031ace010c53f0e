"""The profiler's work on patches, from a campaign's state."""

import asyncio
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from arbor_common import trees
from arbor_eventstore.artifacts import Store
from arbor_eventstore.log import Log
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware, locks
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import decisive
from arbor_profiler.source import workbench
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.gates import Gates
from arbor_profiler.source.place import Place
from arbor_profiler.source.workspace import Workspace
from arbor_schemas.events import PatchGated
from arbor_schemas.state import State
from arbor_schemas.tasks import Task


async def original(store: Store, folder: Path, state: State) -> Place | None:
    if state.spec.serve.source is None:
        return None
    builds = Builds.of(state, folder)
    async with locks.hold([locks.CPU]) as held:
        if builds.packed and not builds.origin.exists():
            await asyncio.to_thread(trees.unpack, await store.get(state.started.inputs["source"]), builds.origin)
        launcher = Launcher.of(state.spec.serve, held)
        try:
            return await builds.get(launcher, {})
        except Fault as fault:
            raise Fault(
                "error", "\n".join([f"serve.build failed: {fault}", *decisive(launcher.output.text())])
            ) from None


def bench(log: Log, folder: Path, address: str | None) -> AbstractAsyncContextManager[workbench.Bench]:
    return workbench.serving(log, folder, partial(_open_workspace, log, folder), address)


async def gate(store: Store, folder: Path, state: State, task: Task, held: tuple[int, ...]) -> PatchGated:
    patches = [await store.get(digest) for digest in (*state.patches(task.settings), str(task.patch))]
    builds = Builds.of(state, folder)
    return await Gates(builds, Launcher.of(state.spec.serve, held), task.settings, patches).run(task.id)


async def _open_workspace(log: Log, folder: Path, state: State, task: Task, place: Path) -> Workspace:
    patches = [await log.artifacts.get(digest) for digest in state.patches(task.settings)]
    builds, launcher = Builds.of(state, folder), Launcher.of(state.spec.serve)
    return await Workspace.create(place, builds, launcher, task.settings, patches, hardware.lock_names(state))
