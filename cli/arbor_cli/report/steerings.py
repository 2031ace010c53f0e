"""What the operator changed after the campaign's start, and the results that it went on from."""

from collections.abc import Iterator

from arbor_cli.view import headline, wording
from arbor_cli.view.steerings import steering_section
from arbor_schemas.events import ResultProposed
from arbor_schemas.protocol.rules.reopening import standing_result
from arbor_schemas.state import State


def lines(state: State) -> Iterator[str]:
    yield from steering_section(state)
    elapsed = {steering.position: steering.elapsed for steering in state.steerings}
    for reopening in state.reopenings:
        when = wording.duration(elapsed[reopening.position])
        yield f"It had ended after {when}, and was reopened. Its result then: {_outcome(state, reopening.result)}"


def standing_notice(state: State) -> str | None:
    """For a campaign that has been reopened, and has not ended again."""
    standing = standing_result(state)
    if standing is None:
        return None
    return f"The campaign was reopened. Its earlier result stands until it is bettered: {_outcome(state, standing)}."


def withdrawal_notice(state: State) -> str | None:
    """For a reader who has seen the earlier result, and may be serving it."""
    if standing_result(state) or not any(reopening.nodes for reopening in state.reopenings):
        return None
    return "The result from before the campaign was reopened has been ruled out since, and no longer stands."


def _outcome(state: State, result: ResultProposed) -> str:
    return headline.short_outcome(state.replace(result=result))
