"""Why something in a profiler's folder must stay. Each reason is empty if nothing needs it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from arbor_schemas.events import ResultProposed
from arbor_schemas.measurements import Command
from arbor_schemas.state import ROOT, State
from arbor_schemas.views import summary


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
        return "" if state.result else f"campaign {campaign} has not ended"

    def of_commands(self, name: str) -> str:
        """For a file or folder that a command may name. A user may start a campaign from an earlier answer."""
        for state in self.states.values():
            if name in state.started.model_dump_json(include={"spec", "rival"}):
                return f"the command of campaign {state.id} names it"
            if any(name in word for command in _answers(state) for word in _words(command)):
                return f"the answer of campaign {state.id} names it"
        return ""


def _answers(state: State) -> Iterator[Command]:
    """The best so far, and every command that was handed back: one from before a reopening may be in production."""
    yield summary.best_command(state)
    for proposal in state.proposals:
        result = proposal.event
        if proposal.status == "approved" and isinstance(result, ResultProposed):
            evidence = [trial for part in result.parts for trial in part.trials]
            if result.node != ROOT:
                evidence += result.trials
            launches = (state.trials[trial].measurement for trial in evidence)
            yield from (launch.command for launch in launches if launch and launch.command)


def _words(command: Command) -> tuple[str, ...]:
    return *command.words, *command.env.values()
