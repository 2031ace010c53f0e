"""Why something in a profiler's folder must stay. Each reason is empty if nothing needs it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from arbor_cli.commands.outlines import Outline


@dataclass(frozen=True)
class Needs:
    outlines: Mapping[str, Outline]
    is_running: Callable[[str], bool]

    def of_campaign(self, campaign: str) -> str:
        """For what this campaign made or uses."""
        outline = self.outlines.get(campaign)
        if self.is_running(campaign):
            return f"campaign {campaign} is running"
        if campaign.startswith("verify-"):  # it is in no log, and cannot be resumed
            return ""
        if outline is None:
            return f"{campaign} uses it, which is not a campaign of this log"
        if outline.finished:
            return ""
        return f"campaign {campaign} has not ended; arbor stop {campaign} --now would end it"

    def of_commands(self, name: str) -> str:
        """For a file or folder that a command may name. A user may start a campaign from an earlier answer."""
        for campaign, outline in self.outlines.items():
            if name in outline.started.model_dump_json(include={"spec", "rival"}):
                return f"the command of campaign {campaign} names it"
            if any(name in word for word in outline.answer_words):
                return f"the answer of campaign {campaign} names it"
        return ""
