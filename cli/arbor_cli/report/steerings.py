"""What the operator changed while the campaign ran."""

from typing import NamedTuple

from arbor_cli.view import wording
from arbor_schemas.state import State


class Row(NamedTuple):
    when: str
    what: str
    results: list[str]


def rows(state: State) -> list[Row]:
    return [Row(wording.duration(steering.elapsed), str(steering.event), []) for steering in state.steerings]


def kl_notice(state: State) -> str | None:
    """A reader who knows only the campaign file would take "within the limit" to mean its limit."""
    written, in_force = state.started.spec.goal.accuracy.max_kl, state.spec.goal.accuracy.max_kl
    if written == in_force:
        return None
    return f"The KL limit was changed from {written:g} to {in_force:g} during the campaign."
