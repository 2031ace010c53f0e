"""The workbench's gRPC service. It answers only the current holder of an open task."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import grpc
from faststream.nats import NatsBroker, NatsMessage

from arbor_common.workbench import protocol, statement
from arbor_eventstore.broker.streams import WORKBENCH_SUBJECT
from arbor_eventstore.log import Log
from arbor_profiler.errors import Fault
from arbor_profiler.source.gates import timing_seconds
from arbor_profiler.source.listening import Address
from arbor_profiler.source.workspace import Workspace
from arbor_schemas.analysis import suggestions
from arbor_schemas.events import TaskProgressed
from arbor_schemas.measurements import Measurement
from arbor_schemas.members import is_valid_signature
from arbor_schemas.microbench import Microbench
from arbor_schemas.settings import Settings
from arbor_schemas.state import State
from arbor_schemas.tasks import Task

Opener = Callable[[State, Task, Path], Coroutine[Any, Any, Workspace]]
# A `workspace.Launch` for a task. Trials lie above this room, so the service hands it in.
TaskLaunch = Callable[[State, Task, Sequence[bytes], int, Sequence[str], tuple[int, ...]], Awaitable[Measurement]]
Context = Any
_CLAIM_TIMEOUT = 3  # seconds for the claim to reach this process
_OPENING_TIMEOUT = 10  # seconds for which a diff waits for its workspace
_LAUNCHES_PER_WORKLOAD = 2  # at most


@dataclass
class _Session:
    """A task's use of the workbench."""

    opening: asyncio.Task[Workspace]  # of its own, so that a caller who gives up does not end it
    calls: int = 0  # under way

    @property
    def failed(self) -> bool:
        return self.opening.done() and (self.opening.cancelled() or self.opening.exception() is not None)


class Bench:
    def __init__(self, log: Log, folder: Path, opener: Opener, launch: TaskLaunch | None, address: str) -> None:
        self.address = address  # as specialists reach it
        self._log = log
        self._folder = folder
        self._opener = opener
        self._launch = launch
        self._sessions: dict[tuple[str, int], _Session] = {}

    async def Read(self, request: Any, context: Context) -> Any:
        async with self._workspace(context) as workspace:
            if request.whole:
                return protocol().messages.Text(text=workspace.file(request.path).read_text())
            return _text(workspace, workspace.read(request.path, request.first_line, request.lines))

    async def Search(self, request: Any, context: Context) -> Any:
        async with self._workspace(context) as workspace:
            return _text(workspace, await workspace.search(request.pattern, request.path))

    async def Edit(self, request: Any, context: Context) -> Any:
        async with self._workspace(context) as workspace:
            return _text(workspace, workspace.edit(request.path, request.old, request.new))

    async def Build(self, _: Any, context: Context) -> Any:
        async with self._workspace(context) as workspace:
            return _outcome(workspace, *await workspace.build())

    async def Run(self, request: Any, context: Context) -> Any:
        async with self._workspace(context) as workspace:
            outcome = await workspace.run(list(request.words), request.seconds, request.device, request.original)
            return _outcome(workspace, *outcome)

    async def Gates(self, request: Any, context: Context) -> Any:
        async with self._session(context) as (state, task, session):
            needed = _needed_settings(state, request)
            workspace = await asyncio.shield(session.opening)
            microbench = None
            if request.command or request.files or request.build:
                microbench = Microbench(
                    files=dict(request.files), build=tuple(request.build), command=tuple(request.command)
                )
            return _outcome(workspace, *await workspace.gates(task.id, microbench, needed, timing_seconds(state)))

    async def Workload(self, request: Any, context: Context) -> Any:
        async with self._session(context) as (state, task, session):
            if state.paused:
                raise Fault("error", "the campaign is paused, so no server is launched; try again later")
            if state.workload_launches + _LAUNCHES_PER_WORKLOAD > state.spec.budget.workload_launches:
                raise Fault("error", "the campaign has no launches left for `workload`; use your micro-benchmark")
            needed = _needed_settings(state, request)
            workspace = await asyncio.shield(session.opening)
            launch = partial(self._record_and_launch, state, task.replace(settings=task.settings | needed))
            return _outcome(workspace, *await workspace.workload(launch, state.spec.goal, needed))

    async def _record_and_launch(
        self, state: State, task: Task, patches: Sequence[bytes], seed: int, gpus: Sequence[str], held: tuple[int, ...]
    ) -> Measurement:
        """The record comes first, since the log is what holds parallel tasks to the campaign's limit."""
        if self._launch is None:
            raise Fault("error", "this profiler does not run the workload for specialists")
        build = "with its edits" if len(patches) > len(state.patches(task.settings)) else "without its edits"
        record = TaskProgressed(task=task.id, finding=f"launches the server {build}, to try the workload", launch=True)
        if reason := await self._log.append(state.id, record):
            raise Fault("error", f"the server was not launched: {reason}")
        return await self._launch(state, task, patches, seed, gpus, held)

    async def Diff(self, _: Any, context: Context) -> Any:
        async with self._session(context) as (state, task, session):
            await asyncio.wait([session.opening], timeout=_OPENING_TIMEOUT)
            if session.opening.done():
                return protocol().messages.Text(text=await session.opening.result().diff())
            # It waits to build the baseline, so the only edits are those that it will start with.
            earlier = None if task.opened.retries is None else state.tasks[task.opened.retries].edits
            edits = task.saved_edits or earlier
            return protocol().messages.Text(text=await self._log.artifacts.get(edits) if edits else "")

    @asynccontextmanager
    async def _workspace(self, context: Context) -> AsyncIterator[Workspace]:
        async with self._session(context) as (_, _, session):
            yield await asyncio.shield(session.opening)

    @asynccontextmanager
    async def _session(self, context: Context) -> AsyncIterator[tuple[State, Task, _Session]]:
        metadata = dict(context.invocation_metadata())
        await self._log.until(lambda: self._held_task(metadata), _CLAIM_TIMEOUT)
        held = self._held_task(metadata)
        if held is None:
            refusal = "only the holder of an open task may use its workbench"
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, refusal)
            return
        state, task = held
        key = state.id, task.id
        if key not in self._sessions or self._sessions[key].failed:
            shutil.rmtree(self._path(key), ignore_errors=True)
            self._sessions[key] = _Session(asyncio.create_task(self._opener(state, task, self._path(key))))
        session = self._sessions[key]
        session.calls += 1
        try:
            yield state, task, session
        except (Fault, OSError, ValueError, RuntimeError) as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, ascii(str(error)[-1000:])[1:-1])
        finally:
            session.calls -= 1

    def _held_task(self, metadata: dict[str, str]) -> tuple[State, Task] | None:
        state = self._log.states.get(metadata.get("arbor-campaign", ""))
        if state is None or not state.patchable:
            return None
        claim = state.claims.get(f"task/{metadata.get('arbor-task')}")
        if claim is None:
            return None
        task = state.tasks[int(metadata["arbor-task"])]
        key = self._log.ledgers[state.id].members[claim.author].key
        signed = is_valid_signature(
            key, statement(state.id, task.id, claim.position), metadata.get("arbor-signature", "")
        )
        return (state, task) if signed and task.open else None

    def tidy(self, everything: bool = False) -> None:
        for key in list(self._sessions):
            state = self._log.states.get(key[0])  # a campaign is forgotten soon after it ends
            wanted = state and not state.result and state.tasks[key[1]].open
            if everything or not (wanted or self._sessions[key].calls):
                opening = self._sessions.pop(key).opening
                if opening.cancel():
                    opening.add_done_callback(partial(self._remove, key))
                self._remove(key)

    def _remove(self, key: tuple[str, int], _: object = None) -> None:
        shutil.rmtree(self._path(key), ignore_errors=True)

    def _path(self, key: tuple[str, int]) -> Path:
        return self._folder / "workspaces" / "-".join(map(str, key))


def _needed_settings(state: State, request: Any) -> Settings:
    accepted, rejected = suggestions.split(state, dict(request.settings))
    if rejected:
        raise Fault("error", "; ".join(f"{name} is rejected: {reason}" for name, reason in rejected.items()))
    return accepted


def _text(workspace: Workspace, text: str) -> Any:
    return protocol().messages.Text(text=_with_notice(workspace, text))


def _outcome(workspace: Workspace, succeeded: bool, output: str) -> Any:
    return protocol().messages.Outcome(succeeded=succeeded, output=_with_notice(workspace, output))


def _with_notice(workspace: Workspace, text: str) -> str:
    notice, workspace.notice = workspace.notice, ""
    return f"{notice}\n\n{text}" if notice else text


@asynccontextmanager
async def serving(
    log: Log, folder: Path, opener: Opener, address: str | None = None, launch: TaskLaunch | None = None
) -> AsyncIterator[Bench]:
    """`address` is the HOST[:PORT] that specialists reach; by default, any free port on loopback."""
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])
    bench = Bench(log, folder, opener, launch, Address.parse(address).listen(server, log.credentials.tls))
    protocol().services.add_WorkbenchServicer_to_server(bench, server)
    await server.start()
    try:
        yield bench
    finally:
        await server.stop(0)
        bench.tidy(everything=True)


def announce(broker: NatsBroker, log: Log, current: Callable[[], Bench | None]) -> None:
    """Answers specialists who ask where a campaign's workbench is. A profiler that has none for it stays silent."""

    @broker.subscriber(f"{WORKBENCH_SUBJECT}.*", no_reply=True)
    async def answer_with_address(message: NatsMessage) -> None:
        campaign = message.raw_message.subject.rpartition(".")[2]
        state = log.states.get(campaign)
        bench = current()
        if bench and state and state.has_devices(log.author.process) and message.reply_to:
            await broker.publish(bench.address, message.reply_to)
