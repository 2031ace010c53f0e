"""What a specialist of your own is written against."""

from pathlib import Path

from pydantic import BaseModel, Field

from arbor_schemas.actions import Domain
from arbor_schemas.settings import Settings
from arbor_schemas.views.briefs import TaskBrief


class Proposal(BaseModel):
    title: str = ""  # a few words, which name the patch
    summary: str = ""
    settings: Settings = Field(default_factory=dict)  # to try: flags, `env:NAME` or `build:NAME`
    sign: str = ""  # text that the server logs when the change is at work
    escalation: str = ""  # what was beyond it, for a person to read


class Specialist:
    name: str
    domain: Domain = "kernel"

    def work(self, brief: TaskBrief, source: Path | None) -> Proposal | None:
        """Do one task. `source` is a copy of the baseline's, if the campaign takes patches: edits there become one."""
        raise NotImplementedError
