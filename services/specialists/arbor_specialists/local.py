"""Specialists that work on their own host, in a copy of the source: a user's class, or any command."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from arbor_common import trees
from arbor_eventstore.log import Log
from arbor_schemas.state import State
from arbor_schemas.tasks import Task
from arbor_schemas.views.briefs import TaskBrief, brief
from arbor_specialists.api import Proposal, Specialist
from arbor_specialists.tasks import Worker

Editor = Callable[[TaskBrief, Path], Awaitable[Proposal]]


def in_a_copy(edit: Editor) -> Worker:
    async def worker(log: Log, state: State, task: Task) -> tuple[Proposal, bytes]:
        with TemporaryDirectory(prefix="arbor-task-") as folder:
            if not (state.patchable and state.spec.serve.source):
                return await edit(brief(state, task), Path(folder)), b""
            source, store = Path(state.spec.serve.source), Path(folder, ".history")
            tree = Path(folder, source.name)
            if packed := state.started.inputs.get("source"):
                await asyncio.to_thread(trees.unpack, await log.artifacts.get(packed), tree)
            else:
                await asyncio.to_thread(trees.copy, source, tree, builds=False)
            for digest in state.patches(task.settings):
                trees.apply(tree, await log.artifacts.get(digest))
            await _run_all(trees.remember(store), tree)
            proposal = await edit(brief(state, task), tree)
            await _run_all(trees.compare(store), tree)
            return proposal, (store / "patch").read_bytes()

    return worker


async def _run_all(commands: list[list[str]], tree: Path) -> None:
    for words in commands:
        await asyncio.to_thread(subprocess.run, words, cwd=tree, check=True, capture_output=True)


def of_class(specialist: Specialist) -> Editor:
    async def edit(brief: TaskBrief, tree: Path) -> Proposal:
        outcome = Future[Proposal | None]()

        def work() -> None:
            outcome.set_running_or_notify_cancel()
            try:
                outcome.set_result(specialist.work(brief, tree if brief.patchable else None))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()  # a daemon, so that the service can end before it does
        return await asyncio.wrap_future(outcome) or Proposal()

    return edit


def of_command(words: Sequence[str]) -> Editor:
    """What it prints may be a diff, a `Proposal` as JSON, or any account of the edits that it made in place."""

    async def edit(brief: TaskBrief, tree: Path) -> Proposal:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *words, cwd=tree, stdin=pipe, stdout=pipe, stderr=sys.stderr, process_group=0
        )
        try:
            output, _ = await process.communicate(brief.model_dump_json(indent=1).encode())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        if process.returncode:
            raise RuntimeError(f"{Path(words[0]).name} exited with code {process.returncode}")
        return _read(output, tree if brief.patchable else None)

    return edit


def _read(output: bytes, tree: Path | None) -> Proposal:
    if tree and output.lstrip().startswith((b"diff ", b"--- ")):
        if not trees.applied(tree, output):  # it may have made the edits as well
            trees.apply(tree, output)
        return Proposal()
    with suppress(ValidationError):
        return Proposal.model_validate_json(output)
    said = output.decode(errors="replace").strip()
    return Proposal(title=said.partition("\n")[0], summary=said[-2000:])
