"""Runs Claude on one task. Its edits and commands happen on the profiler's host, through the workbench."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, get_args

import structlog

from arbor_common import workbench
from arbor_common.claude.client import Claude, NoAnswer
from arbor_common.claude.loop import Tool, ToolError, run_tool_loop
from arbor_common.claude.prompts import render
from arbor_common.claude.recorder import Recorder
from arbor_common.workbench import Workbench, WorkbenchError
from arbor_eventstore.log import Log
from arbor_schemas.actions import Domain
from arbor_schemas.analysis import suggestions
from arbor_schemas.analysis.patches import grace_seconds
from arbor_schemas.events import SpecialistAnnounced, TaskProgressed
from arbor_schemas.state import State
from arbor_schemas.tasks import Task
from arbor_schemas.views.briefs import brief, situation
from arbor_specialists.api import Proposal
from arbor_specialists.claude.tools import Edit, Finish, Report, Run, hand_in, last_microbench, workbench_tools
from arbor_specialists.tasks import Work, describe_error, seconds_left

# A specialist's first domain is the one that it gets by default.
_DOMAINS = ("kernel", *(domain for domain in get_args(Domain) if domain != "kernel"))
ANNOUNCEMENT = SpecialistAnnounced(name="claude", domains=_DOMAINS, capacity=3)

_TURN_SECONDS = 1800  # for one answer, which may hold much thinking
_GRACE_SHARE = 0.5  # of the task's grace period, for a last turn; the rest is for handing in

logger = structlog.get_logger()


async def worker(log: Log, state: State, task: Task) -> Work:
    if not state.patchable:
        return await Agent(log, state, task, None).work()
    async with workbench.connect(log, state.id, task.id) as connection:
        return await Agent(log, state, task, connection).work()


@dataclass
class Agent:
    log: Log
    state: State
    task: Task
    connection: Workbench | None  # None if the campaign takes no patches
    _diff: bytes = b""  # as last seen: the workbench does not answer once the task is over or its profiler is gone
    _proposal: Proposal = field(default_factory=Proposal)  # from the latest call of `finish`, even if it was sent back
    _told_rejected: set[tuple[str, object]] = field(default_factory=set)

    async def work(self) -> Work:
        """However the task ends, the result holds its edits."""
        try:
            await self._converse()
            await self._fetch_diff()
            return Work(self._proposal, self._diff)
        except asyncio.CancelledError:
            reason = self.log.states.get(self.state.id, self.state).tasks[self.task.id].cancelled
            if not reason or not self._diff:
                raise
            return await self._unfinished(f"it was cancelled: {reason}")
        except Exception as error:
            if not isinstance(error, NoAnswer):
                logger.warning("task failed", task=self.task.id, exc_info=error)
            with suppress(WorkbenchError):
                await self._fetch_diff()
            return await self._unfinished(describe_error(error))

    async def _unfinished(self, error: str) -> Work:
        microbench = self._proposal.microbench or await last_microbench(self.connection)
        return Work(self._proposal.model_copy(update={"microbench": microbench}), self._diff, error)

    async def _converse(self) -> None:
        state, task = self.state, self.task
        tools = [self._saving_edits(tool) for tool in workbench_tools(self.connection)] if self.connection else []
        await run_tool_loop(
            Claude(state.spec.models.specialist, Recorder(self.log, state.id), f"task {task.id}", _TURN_SECONDS),
            render(__package__, "specialist", domain=task.opened.domain, patchable=state.patchable),
            render(__package__, "task", brief=brief(state, task)),
            [*tools, Tool(Report, self._report)],
            Finish,
            seconds=seconds_left(self.log, state, task),
            grace=_GRACE_SHARE * grace_seconds(task),
            check=self._check_finish,
        )

    def _saving_edits(self, tool: Tool) -> Tool:
        async def run(arguments: Any) -> str:
            output = await tool.run(arguments)
            with suppress(WorkbenchError):
                await self._save_diff()
            return output

        return Tool(tool.arguments, run) if tool.arguments in (Edit, Run) else tool

    async def _save_diff(self) -> None:
        """In the log, since this process may be killed before it hands anything in."""
        earlier = self._diff
        await self._fetch_diff()
        if self._diff != earlier:
            edits = await self.log.artifacts.put(self._diff)
            await self.log.append(self.state.id, TaskProgressed(task=self.task.id, finding="", edits=edits))

    async def _fetch_diff(self) -> None:
        if self.connection:
            diff = await self.connection.call("Diff")
            self._diff = diff.text.encode(errors="surrogateescape")

    async def _report(self, arguments: Report) -> str:
        await self.log.append(self.state.id, TaskProgressed(task=self.task.id, finding=arguments.finding[:1000]))
        return "\n".join(situation(self.log.states[self.state.id]).findings)

    async def _check_finish(self, finish: Finish, is_last_chance: bool) -> None:
        """Each rejected setting is sent back once. If the model insists, the result shows it as rejected."""
        self._proposal = await hand_in(self.connection, finish)
        rejected = suggestions.split(self.log.states[self.state.id], finish.settings).rejected
        offered = {(name, finish.settings.get(name)) for name in rejected}
        if is_last_chance or offered <= self._told_rejected:
            return
        self._told_rejected |= offered
        reasons = "\n".join(f"{name}: {reason}" for name, reason in rejected.items())
        raise ToolError(f"Not finished. These settings will not be tried; mend or remove them, and finish:\n{reasons}")
