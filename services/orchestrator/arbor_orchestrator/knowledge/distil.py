"""As a campaign closes: what each setting did. The result, the report and the knowledge base show these figures."""

import numpy as np

from arbor_orchestrator.search import speed
from arbor_orchestrator.search.coverage import untried_values
from arbor_orchestrator.search.surrogate import Surrogate
from arbor_schemas.analysis import faults
from arbor_schemas.events import Event, LessonsDistilled, ResultProposed
from arbor_schemas.lessons import Lesson
from arbor_schemas.settings import PATCH, Value
from arbor_schemas.state import State, Trial

Setting = tuple[str, Value]

_MAX_LESSONS = 200  # so that they fit in one event
_Z_95 = 1.96
_NO_EFFECT = 0.03  # in logs: a setting does nothing if its whole interval lies this close to 0


def closing_events(state: State, result: ResultProposed) -> list[Event]:
    """The lessons, and the result with each setting's effect."""
    # Without recalled knowledge, or what other campaigns measured would be passed on as measured here.
    surrogate = Surrogate(state.replace(recalled=None))
    lessons = _speed_lessons(surrogate, result) | _failure_lessons(surrogate)
    handed_back = state.nodes[result.node].settings
    effects = tuple(lessons[setting] for setting in handed_back.items() if setting in lessons)
    result = result.model_copy(update={"effects": effects, "untried": untried_values(surrogate)})

    # A patch means nothing in another campaign.
    transferable = [lesson for lesson in lessons.values() if not lesson.key.startswith(PATCH)]
    transferable.sort(key=lambda lesson: lesson not in effects)  # the result's own settings first
    if state.lessons is None and transferable:
        return [LessonsDistilled(lessons=tuple(transferable[:_MAX_LESSONS])), result]
    return [result]


def _speed_lessons(surrogate: Surrogate, result: ResultProposed) -> dict[Setting, Lesson]:
    """The effect of each tried value against the user's own value, with the other settings as in the result."""
    state = surrogate.state
    grid = surrogate.grid
    handed_back = state.nodes[result.node].settings
    trials = _without_selection_bias(surrogate.history.measured)
    tried = dict.fromkeys(setting for trial in trials for setting in state.changes(trial.settings).items())
    if not tried:
        return {}
    model = speed.fit(speed.TrainingData(grid, surrogate.launches(trials), warped=False))
    lessons = {}
    for key, value in tried:
        without_setting = {other: kept for other, kept in handed_back.items() if other != key}
        with_setting = {**without_setting, key: value}
        [gain], [deviation] = model.difference(grid.encode([with_setting]), grid.encode([without_setting]))
        margin = _Z_95 * deviation
        lessons[key, value] = _speed_lesson(key, value, gain, gain - margin, gain + margin)
    if len(handed_back) == 1 and result.gain:  # then the final comparison measured exactly this setting
        [(key, value)] = handed_back.items()
        lessons[key, value] = _speed_lesson(key, value, *np.log([result.gain.ratio, result.gain.low, result.gain.high]))
    return lessons


def _without_selection_bias(trials: list[Trial]) -> list[Trial]:
    """Drops the screen of each configuration that was later compared: a lucky screen is why it was chosen."""
    compared = [trial.settings for trial in trials if trial.order.comparison is not None]
    return [trial for trial in trials if trial.order.purpose != "screen" or trial.settings not in compared]


def _speed_lesson(key: str, value: Value, gain: float, low: float, high: float) -> Lesson:
    if low > 0 or high < 0:
        kind = "gain" if gain > 0 else "loss"
    elif max(-low, high) < _NO_EFFECT:
        kind = "nothing"
    else:
        kind = "unclear"
    gain, low, high = np.clip([gain, low, high], -10, 10).round(4).tolist()
    return Lesson.model_validate({"key": key, "value": value, "kind": kind, "gain": gain, "low": low, "high": high})


def _failure_lessons(surrogate: Surrogate) -> dict[Setting, Lesson]:
    """The values that by themselves cause a crash or a loss of accuracy."""
    state = surrogate.state
    history = surrogate.history
    failed = history.crashed + history.refused
    worked = {setting for settings in history.accurate for setting in settings.items()}
    lessons = {}
    for trial in state.trials:
        if not faults.is_still_blamed(state, trial) or trial.settings not in failed:
            continue
        crashed = trial.verdict == "crashed"
        kind = "crash" if crashed else "harm"
        risk = surrogate.crash_risk if crashed else surrogate.accuracy_risk
        for key, value in surrogate.settings_to_blame(trial.settings, risk).items():
            if (key, value) not in worked:
                fields = {"key": key, "value": value, "kind": kind, "reason": trial.problem_text[:200]}
                lessons[key, value] = Lesson.model_validate(fields)
    return lessons
