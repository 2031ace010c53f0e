"""The specialist's tools. A class's name, docstring and fields are the tool's definition, as the model sees it."""

from pydantic import BaseModel, Field

from arbor_common.claude.loop import Tool, ToolError
from arbor_common.workbench import Workbench, WorkbenchError
from arbor_specialists.api import Proposal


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


def workbench_tools(workbench: Workbench) -> list[Tool]:
    """The tools that run on the profiler's host. Each calls the workbench method of the same name."""
    return [_workbench_tool(workbench, schema) for schema in (Read, Search, Edit, Build, Run, Diff)]


def _workbench_tool(workbench: Workbench, schema: type[BaseModel]) -> Tool:
    async def run(arguments: BaseModel) -> str:
        try:
            response = await workbench.call(schema.__name__, **arguments.model_dump())
        except WorkbenchError as error:
            raise ToolError(str(error)) from None
        if hasattr(response, "text"):
            return str(response.text)
        status = "ok" if response.succeeded else "failed"
        return f"{response.output}\n({status})"

    return Tool(schema, run)
