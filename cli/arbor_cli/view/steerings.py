"""The user's amendments to a campaign, and what came of them."""

from collections.abc import Iterator

from arbor_cli.view import wording
from arbor_schemas.analysis.tries import Try, tries
from arbor_schemas.settings import describe
from arbor_schemas.state import State
from arbor_schemas.views.summary import best_node


def steering_changes(old: State, new: State) -> Iterator[str]:
    yield from (f"Steered: {steering.event}" for steering in new.steerings[len(old.steerings) :])
    told = {asked.number for asked in tries(old) if asked.obstacle}
    yield from (_try_line(new, asked) for asked in tries(new) if asked.obstacle and asked.number not in told)


def steering_section(state: State) -> Iterator[str]:
    for steering in state.steerings:
        yield f"Steered after {wording.duration(steering.elapsed)}: {steering.event}"
    yield from (_try_line(state, asked) for asked in tries(state))


def _try_line(state: State, asked: Try) -> str:
    return f"You asked to try {describe(asked.settings)}: {_fate(state, asked)}"


def _fate(state: State, asked: Try) -> str:
    node = asked.node
    if node is None:
        return f"not launched, since {asked.obstacle}" if asked.obstacle else "it waits for its launch"
    if asked.settings.items() <= state.nodes[best_node(state)].settings.items():
        return "it is in the result" if state.result else "it is kept"
    if node.outcome == "open":
        return f"it is being tried, as #{node.id}"
    if node.outcome == "kept":
        return f"#{node.id} was kept, but the setting is not in the {'result' if state.result else 'best so far'}"
    return wording.with_reason(f"#{node.id} {wording.words(node.outcome)}", node.reason)
