"""Runs Claude on one task. Its edits and commands happen on the profiler's host, through the workbench."""

from typing import get_args

from arbor_common import workbench
from arbor_common.claude.client import Claude
from arbor_common.claude.loop import Tool, run_tool_loop
from arbor_common.claude.prompts import render
from arbor_common.claude.recorder import Recorder
from arbor_eventstore.log import Log
from arbor_schemas.actions import Domain
from arbor_schemas.events import SpecialistAnnounced, TaskProgressed
from arbor_schemas.state import State
from arbor_schemas.tasks import Task
from arbor_schemas.views.briefs import brief, situation
from arbor_specialists.api import Proposal
from arbor_specialists.claude.tools import Finish, Report, workbench_tools

# A specialist's first domain is the one that it gets by default.
_DOMAINS = ("kernel", *(domain for domain in get_args(Domain) if domain != "kernel"))
ANNOUNCEMENT = SpecialistAnnounced(name="claude", domains=_DOMAINS, capacity=3)


async def worker(log: Log, state: State, task: Task) -> tuple[Proposal, bytes]:
    """Returns the proposal and the patch, which is empty if the campaign takes no patches."""
    if not state.patchable:
        return await _run_agent(log, state, task, []), b""
    async with workbench.connect(log, state.id, task.id) as connection:
        proposal = await _run_agent(log, state, task, workbench_tools(connection))
        diff = await connection.call("Diff")
        return proposal, diff.text.encode(errors="surrogateescape")


async def _run_agent(log: Log, state: State, task: Task, tools: list[Tool]) -> Proposal:
    async def report(arguments: Report) -> str:
        await log.append(state.id, TaskProgressed(task=task.id, finding=arguments.finding[:1000]))
        return "\n".join(situation(log.states[state.id]).findings)

    claude = Claude(state.spec.models.specialist, Recorder(log, state.id), f"task {task.id}")
    system = render(__package__, "specialist", domain=task.opened.domain)
    prompt = render(__package__, "task", brief=brief(state, task))
    return await run_tool_loop(claude, system, prompt, [*tools, Tool(Report, report)], Finish)
