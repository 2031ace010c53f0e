"""Claude as a specialist, built from the brief for one task. It works on the profiler's host, through the workbench."""

from contextlib import AsyncExitStack
from typing import get_args

from pydantic import BaseModel, Field

from arbor_common import workbench
from arbor_common.claude import loop
from arbor_common.claude.client import Claude
from arbor_common.claude.loop import Tool, ToolError
from arbor_common.claude.prompts import render
from arbor_common.claude.recorder import Recorder
from arbor_eventstore.log import Log
from arbor_schemas.actions import Domain
from arbor_schemas.events import SpecialistAnnounced, TaskProgressed
from arbor_schemas.state import State
from arbor_schemas.tasks import Task
from arbor_schemas.views.briefs import brief, situation
from arbor_specialists.api import Proposal

ANNOUNCEMENT = SpecialistAnnounced(
    name="claude", domains=tuple(sorted(get_args(Domain), key="kernel".__ne__)), capacity=3
)


class Read(BaseModel):
    """Read lines of a file, or list a folder."""

    path: str
    first_line: int = Field(default=1, ge=1)
    lines: int = Field(default=200, ge=1)


class Search(BaseModel):
    """Find lines by an extended regular expression."""

    pattern: str
    path: str = "."


class Edit(BaseModel):
    """Replace the one occurrence of `old`. With an empty `old`, write the whole file."""

    path: str
    old: str = ""
    new: str


class Build(BaseModel):
    """Run the campaign's build in your copy."""


class Run(BaseModel):
    """Run a command in your copy, without a shell or a network. With `device`, wait for the GPUs and hold them."""

    words: list[str] = Field(min_length=1)
    seconds: int = Field(default=60, ge=1)
    device: bool = False


class Diff(BaseModel):
    """Show your edits so far. This is the patch that finishing hands in."""


class Report(BaseModel):
    """Record progress or a finding for the others, and get their latest."""

    finding: str


class Finish(Proposal):
    """End the task. Give a short title, a summary, any settings to try, and an escalation if it was beyond you."""


async def worker(log: Log, state: State, task: Task) -> tuple[Proposal, bytes]:
    async def report(arguments: Report) -> str:
        await log.append(state.id, TaskProgressed(task=task.id, finding=arguments.finding[:1000]))
        return "\n".join(situation(log.states[state.id]).findings)

    claude = Claude(state.spec.models.specialist, Recorder(log, state.id), f"task {task.id}")
    system = render(__package__, "specialist", domain=task.opened.domain)
    prompt = render(__package__, "task", brief=brief(state, task))
    async with AsyncExitStack() as stack:
        bench = await stack.enter_async_context(workbench.connect(log, state.id, task.id)) if state.patchable else None
        tools = [_remote(bench, shape) for shape in (Read, Search, Edit, Build, Run, Diff)] if bench else []
        proposal = await loop.work(claude, system, prompt, [*tools, Tool(Report, report)], Finish)
        return proposal, (await bench.call("Diff")).text.encode(errors="surrogateescape") if bench else b""


def _remote(bench: workbench.Workbench, shape: type[BaseModel]) -> Tool:
    async def run(arguments: BaseModel) -> str:
        try:
            answer = await bench.call(shape.__name__, **arguments.model_dump())
        except workbench.WorkbenchError as error:
            raise ToolError(str(error)) from None
        return (
            str(answer.text)
            if hasattr(answer, "text")
            else f"{answer.output}\n({'ok' if answer.succeeded else 'failed'})"
        )

    return Tool(shape, run)
