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


def _outcome(state: State, result: ResultProposed) -> str:
    return headline.short_outcome(state.replace(result=result))


def kl_notice(state: State) -> str | None:
    """A reader who knows only the campaign file would take "within the limit" to mean its limit."""
    written, in_force = state.started.spec.goal.accuracy.max_kl, state.spec.goal.accuracy.max_kl
    if written == in_force:
        return None
    return f"The KL limit was changed from {written:g} to {in_force:g} during the campaign."
