"""Which of the values that the user listed have yet to be tried."""

from collections import defaultdict

from arbor_orchestrator.search.surrogate import Surrogate
from arbor_schemas.settings import Value


def untried_values(surrogate: Surrogate) -> dict[str, tuple[Value, ...]]:
    state = surrogate.state
    tried = _tried_settings(surrogate)
    untried = defaultdict[str, list[Value]](list)
    for knob in state.spec.knobs:
        key = state.survey.canonical(knob.key) if state.survey else knob.key
        on_offer = [value for value in knob.values if surrogate.space.action(key, value)]
        untried[key] += [value for value in on_offer if (key, value) not in tried]
    return {key: tuple(values) for key, values in untried.items() if values}


def _tried_settings(surrogate: Surrogate) -> set[tuple[str, Value]]:
    """A value that was only ever in failed launches counts as tried if it is to blame for the failure."""
    history = surrogate.history
    tried = {setting for trial in history.measured for setting in trial.settings.items()}
    for failed in history.crashed:
        tried.update(surrogate.settings_to_blame(failed, surrogate.crash_risk).items())
    for failed in history.refused:
        tried.update(surrogate.settings_to_blame(failed, surrogate.accuracy_risk).items())
    return tried
