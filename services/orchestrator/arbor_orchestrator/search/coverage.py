"""Which of the values that the user listed have yet to be tried."""

from collections import defaultdict

import numpy as np

from arbor_orchestrator.search.belief import Belief
from arbor_schemas.settings import Value

_CONVICTED = 0.7  # the chance that a value is itself the cause of the failures that it was in


def untried(belief: Belief) -> dict[str, tuple[Value, ...]]:
    """A value that was only ever in launches that failed has been tried if it is to blame, or was alone in one."""
    state, history, slot_of = belief.state, belief.history, belief.grid.slot_of
    guilt = np.maximum(belief.crashes.alone(), belief.refusals.alone())
    tried = {setting for trial in history.measured for setting in trial.settings.items()}
    for settings in history.crashed + history.refused:
        motion = state.forbids(settings)
        named = {condition.key for condition in motion.event.region} if motion else set()
        for key, value in state.changes(settings).items():
            if len(settings) == 1 or key in named or guilt[slot_of[key, value]] > _CONVICTED:
                tried.add((key, value))
    found = defaultdict[str, list[Value]](list)
    for knob in state.spec.knobs:
        key = state.survey.canonical(knob.key) if state.survey else knob.key
        found[key] += [value for value in knob.values if belief.space.action(key, value) and (key, value) not in tried]
    return {key: tuple(values) for key, values in found.items() if values}
