"""The user's amendments to a campaign, and what came of them."""

from collections.abc import Iterator

from arbor_cli.view import wording
from arbor_schemas.state import State


def steering_changes(old: State, new: State) -> Iterator[str]:
    yield from (f"Steered: {steering.event}" for steering in new.steerings[len(old.steerings) :])


def steering_section(state: State) -> Iterator[str]:
    for steering in state.steerings:
        yield f"Steered after {wording.duration(steering.elapsed)}: {steering.event}"
