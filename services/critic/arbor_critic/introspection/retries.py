"""Second attempts at an idea: with a prerequisite that it lacked, or with a milder value."""

import math
import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain

from arbor_critic.introspection.inert_settings import offered_action
from arbor_critic.root_cause.suspects import (
    Suspects,
    find_suspects,
    log_evidence,
    mentions,
    new_settings,
    sizes_left_to_blame,
)
from arbor_schemas.actions import Action
from arbor_schemas.analysis.evidence import is_sound_measurement
from arbor_schemas.analysis.restrictions import Restrictions
from arbor_schemas.events import ActionsOffered
from arbor_schemas.settings import Settings, Value, as_number
from arbor_schemas.state import State, Trial

_REQUIRES = re.compile(r"\b(requires?|needs?|only (works )?with|must be used with)\b")

# Bisection stops when the value that works and the value that fails are this close.
_MIN_INTEGER_RATIO = 1.3
_MIN_FRACTION_GAP = 0.03


def offer_retries(state: State, trial: Trial) -> Iterator[ActionsOffered]:
    """New actions for the search, from a trial that has just been reviewed."""
    retries = _retries_of_inert(state, trial) if trial.verdict == "sound" else _retries_of_failed(state, trial)
    offered = {action.name for action in state.actions}
    actions = []
    for action in chain(retries, _retries_by_elimination(state)):
        if action.name not in offered and _is_allowed(state, action):
            offered.add(action.name)
            actions.append(action)
    if actions:
        yield ActionsOffered(source=f"review of trial {trial.id}", epoch=state.epoch, actions=tuple(actions))


def _is_allowed(state: State, action: Action) -> bool:
    violations = Restrictions(state).violations(action.settings)
    return not state.frozen_changes(action.settings) and not any(violation.is_harm for violation in violations)


def _retries_of_inert(state: State, trial: Trial) -> Iterator[Action]:
    assert trial.review is not None
    for finding in trial.review.findings:
        key = finding.setting
        for needs in _prerequisites(state, trial, key, finding.log_text):
            yield _variant(state, key, trial.settings[key], needs=needs, why=finding.detail)


def _retries_of_failed(state: State, trial: Trial) -> Iterator[Action]:
    assert trial.review is not None
    suspects = find_suspects(state, trial) if trial.blames_change else None
    if suspects is None:
        return
    why = f"after {trial.review.findings[0].detail}"
    settings = new_settings(state, trial)
    error = log_evidence(trial)
    for key in suspects.settings:
        if key not in settings or key in suspects.needs:
            continue
        if suspects.needs:
            yield _variant(state, key, settings[key], needs=suspects.needs, why=why)
        elif value := _milder_value(suspects, key, _values_that_worked(state, key)):
            yield _variant(state, key, settings[key], value=value, why=why)
        elif _REQUIRES.search(error):
            for needs in _prerequisites(state, trial, key, error):
                yield _variant(state, key, settings[key], needs=needs, why=why)


def _retries_by_elimination(state: State) -> Iterator[Action]:
    """A launch that fails with many new settings points to none of them, until later launches clear the others."""
    worked = cache(partial(_values_that_worked, state))  # a long campaign has many failures, and few keys
    for failed, suspects in sizes_left_to_blame(state):
        assert failed.review is not None
        [key] = suspects.too_large
        if value := _milder_value(suspects, key, worked(key)):
            why = f"after {failed.review.findings[0].detail}"
            yield _variant(state, key, failed.settings[key], value=value, why=why)


def _values_that_worked(state: State, key: str) -> set[float | None]:
    sound = filter(is_sound_measurement, state.trials)
    return {as_number(state.effective(trial.settings).get(key)) for trial in sound}


def _milder_value(suspects: Suspects, key: str, worked: set[float | None]) -> str | None:
    """The engine's maximum, if it gave one. Otherwise one step of bisection towards the nearest value that worked."""
    if key in suspects.too_large and suspects.maximum:
        return suspects.maximum
    bad = as_number(suspects.settings[key])
    if bad is None:
        return None
    if key in suspects.too_large:
        good = max((value for value in worked if value and 0 < value < bad), default=bad / 4)
    elif key in suspects.too_small:
        good = min((value for value in worked if value and value > bad), default=bad * 4)
    else:
        return None

    geometric_mean = math.sqrt(max(good * bad, 0))
    if not str(suspects.settings[key]).isdigit():
        return f"{geometric_mean:.2f}" if abs(good - bad) > _MIN_FRACTION_GAP else None
    step = 2 ** max(0, int(geometric_mean).bit_length() - 2)  # engines like round sizes
    rounded = round(geometric_mean / step) * step
    low, high = sorted((good, bad))
    return str(rounded) if low < rounded < high and high / low > _MIN_INTEGER_RATIO else None


def _prerequisites(state: State, trial: Trial, key: str, log_text: str) -> Iterator[Settings]:
    """Possible prerequisites of `key`: each other setting that the log names, at each value that the trial lacked."""
    effective = state.effective(trial.settings)
    flags = state.survey.flags if state.survey else ()
    options: list[tuple[str, Value]] = [(action.key, action.value) for action in state.actions]
    options += [(flag.names[0], True) for flag in flags if not flag.takes_value]
    for other, value in dict.fromkeys(options):
        if other != key and effective.get(other, False) != value and mentions(state, log_text, other):
            yield {other: value}


def _variant(state: State, key: str, tried: Value, **changes: object) -> Action:
    """The action that was tried, with some fields changed."""
    action = offered_action(state, key, tried) or Action(key=key, value=tried, category=key)
    return action.model_copy(update=changes)
