"""Which files an answer needs, so that no tidying deletes them."""

from collections.abc import Iterator

from arbor_schemas.events import ResultProposed
from arbor_schemas.measurements import Command
from arbor_schemas.state import ROOT, State
from arbor_schemas.views import summary


def is_named_by_answer(state: State, name: str) -> bool:
    return any(name in word for word in answer_words(state))


def answer_words(state: State) -> frozenset[str]:
    """The arguments and the variables' values of every answer."""
    return frozenset(word for command in _answers(state) for word in (*command.words, *command.env.values()))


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
