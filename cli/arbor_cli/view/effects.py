"""What each setting of the answer does, and what was not tried. The terminal and the report word these alike."""

from typing import NamedTuple

from arbor_schemas.settings import describe
from arbor_schemas.state import State
from arbor_schemas.views import summary

_REMARKS = {
    "unclear": "cannot be told from no effect",
    "nothing": "no effect to speak of",
    "loss": "it seems better without this",
}


class Effect(NamedTuple):
    setting: str
    figure: str = ""
    remark: str = ""


def effects(state: State) -> list[Effect]:
    """The largest first. Empty if the result has none, as in the logs of earlier releases."""
    known = sorted(summary.effects(state), key=lambda lesson: -lesson.gain)
    if not known:
        return []
    rows = [Effect(describe({x.key: x.value}), x.figure, _REMARKS.get(x.kind, "")) for x in known]
    keys = {lesson.key for lesson in known}
    answer = state.nodes[summary.best_node(state)].settings
    others = [describe({key: value}) for key, value in answer.items() if key not in keys]
    return rows + [Effect(setting, remark="its own effect is not known") for setting in others]


def untried(state: State) -> list[str]:
    listed = state.result.untried if state.result else {}
    return [describe({key: value}) for key, values in listed.items() for value in values]
