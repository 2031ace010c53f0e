"""Which of the values that the user listed have yet to be tried."""

from collections import defaultdict

from arbor_orchestrator.search.belief import Belief
from arbor_schemas.settings import Value


def untried(belief: Belief) -> dict[str, tuple[Value, ...]]:
    """A value that was only ever in launches that failed has been tried if it is to blame."""
    state, history = belief.state, belief.history
    tried = {setting for trial in history.measured for setting in trial.settings.items()}
    for failures, risk in (history.crashed, belief.crashes), (history.refused, belief.refusals):
        tried.update(setting for failed in failures for setting in belief.culprits(failed, risk).items())
    found = defaultdict[str, list[Value]](list)
    for knob in state.spec.knobs:
        key = state.survey.canonical(knob.key) if state.survey else knob.key
        found[key] += [value for value in knob.values if belief.space.action(key, value) and (key, value) not in tried]
    return {key: tuple(values) for key, values in found.items() if values}
