"""The profiler's work on patches, from a campaign's state."""

import asyncio
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from arbor_common import trees
from arbor_eventstore.artifacts import Store
from arbor_eventstore.log import Log
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware, locks, occupancy
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import error_excerpt
from arbor_profiler.source import workbench
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.gates import Gates, timing_seconds
from arbor_profiler.source.source_copy import SourceCopy
from arbor_profiler.source.workspace import Workspace
from arbor_schemas.analysis import suggestions
from arbor_schemas.events import PatchGated
from arbor_schemas.microbench import Microbench
from arbor_schemas.spec import Serve
from arbor_schemas.state import State
from arbor_schemas.tasks import Task


async def build_original(store: Store, folder: Path, state: State) -> SourceCopy | None:
    """None for a campaign without `serve.source`."""
    if state.spec.serve.source is None:
        return None
    builds = Builds.of(state, folder)
    async with locks.hold([locks.CPU]) as held:
        if builds.packed and not builds.origin.exists():
            archive = await store.get(state.started.inputs["source"])
            await asyncio.to_thread(trees.unpack, archive, builds.origin)
        launcher = Launcher.of(state.spec.serve, held)
        try:
            return await builds.get(launcher, {})
        except Fault as fault:
            lines = [f"serve.build failed: {fault}", *error_excerpt(launcher.output.text())]
            raise Fault("error", "\n".join(lines)) from None


def serve_workbench(
    log: Log, folder: Path, address: str | None, launch: workbench.TaskLaunch
) -> AbstractAsyncContextManager[workbench.Bench]:
    return workbench.serving(log, folder, partial(_open_workspace, log, folder), address, launch)


async def run_gates(store: Store, folder: Path, state: State, task: Task, held: tuple[int, ...]) -> PatchGated:
    patches = [await store.get(digest) for digest in (*state.patches(task.settings), str(task.patch))]
    serve = await _wait_for_idle_gpus(state)
    builds = replace(Builds.of(state, folder), serve=serve)
    microbench = Microbench.model_validate_json(await store.get(task.microbench)) if task.microbench else None
    assert task.finished
    settings = task.settings | suggestions.split(state, task.finished.settings).accepted  # as it will be launched
    launcher = Launcher.of(state.spec.serve, held)
    return await Gates(builds, launcher, settings, patches, microbench, timing_seconds(state)).run(task.id)


async def _wait_for_idle_gpus(state: State) -> Serve:
    if hardware.lock_names(state) == [locks.CPU]:
        return state.spec.serve
    while True:
        if serve := await occupancy.on_idle_gpus(state.spec.serve):
            return serve
        await asyncio.sleep(occupancy.POLL_INTERVAL)


async def _open_workspace(log: Log, folder: Path, state: State, task: Task, destination: Path) -> Workspace:
    store = log.artifacts
    patches = [await store.get(digest) for digest in state.patches(task.settings)]
    edits = microbench = None
    if task.opened.retries is not None:
        earlier = state.tasks[task.opened.retries]
        if earlier.edits:
            edits = await store.get(earlier.edits)
        if earlier.finished and earlier.finished.microbench:
            microbench = Microbench.model_validate_json(await store.get(earlier.finished.microbench))
    if task.saved_edits:  # its first workspace went with a profiler that has ended
        edits = await store.get(task.saved_edits)
    builds = Builds.of(state, folder)
    launcher = Launcher.of(state.spec.serve)
    devices = hardware.lock_names(state)
    space = await Workspace.create(destination, builds, launcher, task.settings, patches, devices, edits, microbench)
    if task.saved_edits and not space.notice:
        space.notice = "This task was interrupted. Your copy has its edits so far, which `diff` shows."
    return space
