"""The user's own specialists, a Python class or any command. They work on their own host, in a copy of the source."""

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

Editor = Callable[[TaskBrief, Path], Awaitable[Proposal]]  # does one task, by editing the folder that it is given


def source_copy_worker(edit: Editor) -> Worker:
    """A worker that gives the editor a fresh copy of the baseline's source, and turns its edits into a patch."""

    async def worker(log: Log, state: State, task: Task) -> tuple[Proposal, bytes]:
        with TemporaryDirectory(prefix="arbor-task-") as folder:
            if not state.patchable or not state.spec.serve.source:
                return await edit(brief(state, task), Path(folder)), b""
            source = Path(state.spec.serve.source)
            tree = Path(folder, source.name)
            await _copy_source(log, state, source, tree)
            for digest in state.patches(task.settings):
                trees.apply(tree, await log.artifacts.get(digest))

            git_dir = Path(folder, ".history")
            await _run_commands(trees.snapshot_commands(git_dir), tree)
            proposal = await edit(brief(state, task), tree)
            await _run_commands(trees.diff_commands(git_dir), tree)
            return proposal, (git_dir / "patch").read_bytes()

    return worker


def class_editor(specialist: Specialist) -> Editor:
    async def edit(brief: TaskBrief, tree: Path) -> Proposal:
        result = Future[Proposal | None]()

        def work() -> None:
            result.set_running_or_notify_cancel()
            try:
                result.set_result(specialist.work(brief, tree if brief.patchable else None))
            except Exception as error:
                result.set_exception(error)

        # A daemon thread, unlike `asyncio.to_thread`, lets the service exit while the specialist is still working.
        threading.Thread(target=work, daemon=True).start()
        proposal = await asyncio.wrap_future(result)
        return proposal or Proposal()

    return edit


def command_editor(command: Sequence[str]) -> Editor:
    """The command may print a diff, a `Proposal` as JSON, or a description of the edits that it made in place."""

    async def edit(brief: TaskBrief, tree: Path) -> Proposal:
        process = await asyncio.create_subprocess_exec(
            *command, cwd=tree, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=sys.stderr, process_group=0
        )
        try:
            output, _ = await process.communicate(brief.model_dump_json(indent=1).encode())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        if process.returncode:
            raise RuntimeError(f"{Path(command[0]).name} exited with code {process.returncode}")
        if brief.patchable and output.lstrip().startswith((b"diff ", b"--- ")):
            if not trees.is_already_applied(tree, output):  # the command may have made the edits as well
                trees.apply(tree, output)
            return Proposal()
        return _parse_proposal(output)

    return edit


async def _copy_source(log: Log, state: State, source: Path, target: Path) -> None:
    if archive_digest := state.started.inputs.get("source"):
        archive = await log.artifacts.get(archive_digest)
        await asyncio.to_thread(trees.unpack, archive, target)
    else:
        await asyncio.to_thread(trees.copy, source, target, builds=False)


async def _run_commands(commands: list[list[str]], folder: Path) -> None:
    for command in commands:
        await asyncio.to_thread(subprocess.run, command, cwd=folder, check=True, capture_output=True)


def _parse_proposal(output: bytes) -> Proposal:
    with suppress(ValidationError):
        return Proposal.model_validate_json(output)
    text = output.decode(errors="replace").strip()
    return Proposal(title=text.partition("\n")[0], summary=text[-2000:])
