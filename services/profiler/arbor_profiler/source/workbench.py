"""The workbench's gRPC service. It answers only the current holder of an open task."""

import asyncio
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import grpc
from faststream.nats import NatsBroker, NatsMessage

from arbor_common.workbench import protocol, statement
from arbor_eventstore.broker.streams import WORKBENCH_SUBJECT
from arbor_eventstore.log import Log
from arbor_profiler.errors import Fault
from arbor_profiler.source.listening import Address
from arbor_profiler.source.workspace import Workspace
from arbor_schemas.members import is_valid_signature
from arbor_schemas.state import State
from arbor_schemas.tasks import Task

Opener = Callable[[State, Task, Path], Awaitable[Workspace]]
Context = Any
_CLAIM_TIMEOUT = 3  # seconds for the claim to reach this process


class Bench:
    def __init__(self, log: Log, folder: Path, opener: Opener, address: str) -> None:
        self.address = address  # as specialists reach it
        self._log = log
        self._folder = folder
        self._opener = opener
        self._workspaces: dict[tuple[str, int], Workspace] = {}
        self._call_locks = defaultdict[tuple[str, int], asyncio.Lock](asyncio.Lock)

    async def Read(self, request: Any, context: Context) -> Any:
        async with self._workspace(context) as workspace:
            return protocol().messages.Text(text=workspace.read(request.path, request.first_line, request.lines))

    async def Search(self, request: Any, context: Context) -> Any:
        async with self._workspace(context) as workspace:
            return protocol().messages.Text(text=await workspace.search(request.pattern, request.path))

    async def Edit(self, request: Any, context: Context) -> Any:
        async with self._workspace(context) as workspace:
            return protocol().messages.Text(text=workspace.edit(request.path, request.old, request.new))

    async def Build(self, _: Any, context: Context) -> Any:
        async with self._workspace(context) as workspace:
            return _outcome(*await workspace.build())

    async def Run(self, request: Any, context: Context) -> Any:
        async with self._workspace(context) as workspace:
            return _outcome(*await workspace.run(list(request.words), request.seconds, request.device))

    async def Diff(self, _: Any, context: Context) -> Any:
        async with self._workspace(context) as workspace:
            return protocol().messages.Text(text=await workspace.diff())

    @asynccontextmanager
    async def _workspace(self, context: Context) -> AsyncIterator[Workspace]:
        metadata = dict(context.invocation_metadata())
        await self._log.until(lambda: self._held_task(metadata), _CLAIM_TIMEOUT)
        held = self._held_task(metadata)
        if held is None:
            refusal = "only the holder of an open task may use its workbench"
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, refusal)
            return
        state, task = held
        key = state.id, task.id
        async with self._call_locks[key]:  # one call at a time, or a path could change under its check
            try:
                if key not in self._workspaces:
                    shutil.rmtree(self._path(key), ignore_errors=True)
                    self._workspaces[key] = await self._opener(state, task, self._path(key))
                yield self._workspaces[key]
            except (Fault, OSError, ValueError, RuntimeError) as error:
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, ascii(str(error)[-1000:])[1:-1])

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
        for key in list(self._call_locks):
            state = self._log.states.get(key[0])  # a campaign is forgotten soon after it ends
            wanted = state and not state.result and state.tasks[key[1]].open
            if everything or not (wanted or self._call_locks[key].locked()):
                self._workspaces.pop(key, None)
                del self._call_locks[key]
                shutil.rmtree(self._path(key), ignore_errors=True)

    def _path(self, key: tuple[str, int]) -> Path:
        return self._folder / "workspaces" / "-".join(map(str, key))


def _outcome(succeeded: bool, output: str) -> Any:
    return protocol().messages.Outcome(succeeded=succeeded, output=output)


@asynccontextmanager
async def serving(log: Log, folder: Path, opener: Opener, address: str | None = None) -> AsyncIterator[Bench]:
    """`address` is the HOST[:PORT] that specialists reach; by default, any free port on loopback."""
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])
    bench = Bench(log, folder, opener, Address.parse(address).listen(server, log.credentials.tls))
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
