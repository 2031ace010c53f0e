"""The workbench's gRPC service. It answers only the current holder of an open task."""

import asyncio
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import grpc
from nats.aio.msg import Msg

from arbor_common.workbench import SUBJECT, protocol, statement, tls_of
from arbor_eventstore.log import Log
from arbor_profiler.errors import Fault
from arbor_profiler.source.listening import Address
from arbor_profiler.source.workspace import Workspace
from arbor_schemas.members import verified
from arbor_schemas.state import State
from arbor_schemas.tasks import Task

Opener = Callable[[State, Task, Path], Awaitable[Workspace]]
Context = Any
_LAG = 3  # seconds for the claim to reach this process


class Bench:
    def __init__(self, log: Log, folder: Path, opener: Opener) -> None:
        self._log, self._folder, self._opener = log, folder, opener
        self._spaces: dict[tuple[str, int], Workspace] = {}
        self._turns = defaultdict[tuple[str, int], asyncio.Lock](asyncio.Lock)

    async def Read(self, request: Any, context: Context) -> Any:
        async with self._workspace(context) as space:
            return protocol()[0].Text(text=space.read(request.path, request.first_line, request.lines))

    async def Search(self, request: Any, context: Context) -> Any:
        async with self._workspace(context) as space:
            return protocol()[0].Text(text=await space.search(request.pattern, request.path))

    async def Edit(self, request: Any, context: Context) -> Any:
        async with self._workspace(context) as space:
            return protocol()[0].Text(text=space.edit(request.path, request.old, request.new))

    async def Build(self, _: Any, context: Context) -> Any:
        async with self._workspace(context) as space:
            return _outcome(*await space.build())

    async def Run(self, request: Any, context: Context) -> Any:
        async with self._workspace(context) as space:
            return _outcome(*await space.run(list(request.words), request.seconds, request.device))

    async def Diff(self, _: Any, context: Context) -> Any:
        async with self._workspace(context) as space:
            return protocol()[0].Text(text=await space.diff())

    @asynccontextmanager
    async def _workspace(self, context: Context) -> AsyncIterator[Workspace]:
        given = dict(context.invocation_metadata())
        if not await self._log.until(lambda: self._holder(given), _LAG) or not (held := self._holder(given)):
            await context.abort(
                grpc.StatusCode.PERMISSION_DENIED, "only the holder of an open task may use its workbench"
            )
        state, task = held  # type: ignore[misc]
        key = state.id, task.id
        async with self._turns[key]:  # one call at a time, or a path could change under its check
            try:
                if key not in self._spaces:
                    shutil.rmtree(self._path(key), ignore_errors=True)
                    self._spaces[key] = await self._opener(state, task, self._path(key))
                yield self._spaces[key]
            except (Fault, OSError, ValueError, RuntimeError) as error:
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, ascii(str(error)[-1000:])[1:-1])

    def _holder(self, given: dict[str, str]) -> tuple[State, Task] | None:
        state = self._log.states.get(given.get("arbor-campaign", ""))
        if state is None or not state.patchable or not (claim := state.claims.get(f"task/{given.get('arbor-task')}")):
            return None
        task, key = state.tasks[int(given["arbor-task"])], self._log.ledgers[state.id].members[claim.author].key
        signed = verified(key, statement(state.id, task.id, claim.position), given.get("arbor-signature", ""))
        return (state, task) if signed and task.open else None

    def tidy(self, everything: bool = False) -> None:
        for key in list(self._turns):
            state = self._log.states.get(key[0])  # a campaign is forgotten soon after it ends
            wanted = state and not state.result and state.tasks[key[1]].open
            if everything or not (wanted or self._turns[key].locked()):
                self._spaces.pop(key, None)
                del self._turns[key]
                shutil.rmtree(self._path(key), ignore_errors=True)

    def _path(self, key: tuple[str, int]) -> Path:
        return self._folder / "workspaces" / "-".join(map(str, key))


def _outcome(succeeded: bool, output: str) -> Any:
    return protocol()[0].Outcome(succeeded=succeeded, output=output)


@asynccontextmanager
async def serving(log: Log, folder: Path, opener: Opener, address: str | None = None) -> AsyncIterator[Bench]:
    """`address` is the HOST[:PORT] that specialists reach; by default, any free port on loopback."""
    bench, server = Bench(log, folder, opener), grpc.aio.server(options=[("grpc.so_reuseport", 0)])
    protocol()[1].add_WorkbenchServicer_to_server(bench, server)
    reached_at = Address.parse(address).listen(server, tls_of(log))

    async def answer(message: Msg) -> None:
        if (state := log.states.get(message.subject.rpartition(".")[2])) and state.serves(log.author.process):
            await message.respond(reached_at.encode())

    await server.start()
    subscription = await log.client.subscribe(f"{SUBJECT}.*", cb=answer)
    try:
        yield bench
    finally:
        with suppress(Exception):  # the broker may be gone
            await subscription.unsubscribe()
        await server.stop(0)
        bench.tidy(everything=True)
