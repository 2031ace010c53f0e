"""What each setting of the result does, and which values were not tried, for the terminal and the report."""

from typing import NamedTuple

from arbor_schemas.settings import describe
from arbor_schemas.state import State
from arbor_schemas.views import summary

MAX_UNTRIED_SHOWN = 12
_REMARKS = {  # by the kind of lesson
    "unclear": "not distinguishable from no effect",
    "nothing": "too small to matter",
    "loss": "the result is probably better without it",
}


class Effect(NamedTuple):
    setting: str
    figure: str = ""  # the ratio and its interval
    remark: str = ""


def setting_effects(state: State) -> list[Effect]:
    """The largest first. Empty if the result recorded none, as in the logs of earlier releases."""
    lessons = sorted(summary.effects(state), key=lambda lesson: -lesson.gain)
    if not lessons:
        return []
    effects = [
        Effect(describe({lesson.key: lesson.value}), lesson.effect_text, _REMARKS.get(lesson.kind, ""))
        for lesson in lessons
    ]
    estimated = {lesson.key for lesson in lessons}
    for key, value in state.nodes[summary.best_node(state)].settings.items():
        if key not in estimated:
            effects.append(Effect(describe({key: value}), remark="its own effect is not known"))
    return effects


def untried_settings(state: State) -> list[str]:
    untried = state.result.untried if state.result else {}
    return [describe({key: value}) for key, values in untried.items() for value in values]
