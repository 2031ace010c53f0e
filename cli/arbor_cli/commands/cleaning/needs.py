"""Why something in a profiler's folder must stay. Each reason is empty if nothing needs it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from arbor_schemas.state import State
from arbor_schemas.views.answer_files import is_named_by_answer


@dataclass(frozen=True)
class Needs:
    states: Mapping[str, State]
    is_running: Callable[[str], bool]

    def of_campaign(self, campaign: str) -> str:
        """For what this campaign made or uses."""
        state = self.states.get(campaign)
        if self.is_running(campaign):
            return f"campaign {campaign} is running"
        if campaign.startswith("verify-"):  # it is in no log, and cannot be resumed
            return ""
        if state is None:
            return f"{campaign} uses it, which is not a campaign of this log"
        return "" if state.result else f"campaign {campaign} has not ended; arbor stop {campaign} --now would end it"

    def of_commands(self, name: str) -> str:
        """For a file or folder that a command may name. A user may start a campaign from an earlier answer."""
        for state in self.states.values():
            if name in state.started.model_dump_json(include={"spec", "rival"}):
                return f"the command of campaign {state.id} names it"
            if is_named_by_answer(state, name):
                return f"the answer of campaign {state.id} names it"
        return ""
