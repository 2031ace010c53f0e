"""As a campaign closes: what each setting did. The result, the report and knowledge all show these figures."""

import numpy as np

from arbor_orchestrator.search import speed
from arbor_orchestrator.search.belief import Belief
from arbor_orchestrator.search.coverage import untried
from arbor_schemas.analysis import faults
from arbor_schemas.events import Event, LessonsDistilled, ResultProposed
from arbor_schemas.lessons import Lesson
from arbor_schemas.settings import PATCH, Settings, Value
from arbor_schemas.state import State, Trial

Setting = tuple[str, Value]

_MOST = 200  # lessons in an event
_DEVIATIONS = 1.96  # of a 95% interval
_NOTHING = 0.03  # in logs: an effect whose whole interval lies within this


def closing(state: State, result: ResultProposed) -> list[Event]:
    """From this campaign's launches alone, or hearsay would be passed on as experience."""
    belief = Belief(state.replace(recalled=None))
    answer = state.nodes[result.node].settings
    lessons = _effects(belief, result) | _failures(belief)
    effects = tuple(lessons[setting] for setting in answer.items() if setting in lessons)
    result = result.model_copy(update={"effects": effects, "untried": untried(belief)})
    # A patch means nothing in another campaign.
    general = [lesson for lesson in lessons.values() if not lesson.key.startswith(PATCH)]
    general.sort(key=lambda lesson: lesson not in effects)
    if state.lessons is None and general:
        return [LessonsDistilled(lessons=tuple(general[:_MOST])), result]
    return [result]


def _effects(belief: Belief, result: ResultProposed) -> dict[Setting, Lesson]:
    """Of each value against the user's own, with the other settings as in the answer."""
    state, grid = belief.state, belief.grid
    answer, trials = state.nodes[result.node].settings, _unbiased(belief.history.measured)
    tried = dict.fromkeys(setting for trial in trials for setting in state.changes(trial.settings).items())
    if not tried:
        return {}
    model = speed.fit(speed.Data(grid, belief.launches(trials), warped=False))
    lessons = {}
    for key, value in tried:
        without = {other: kept for other, kept in answer.items() if other != key}
        gains, deviations = model.difference(grid.levels([{**without, key: value}]), grid.levels([without]))
        margin = _DEVIATIONS * deviations[0]
        lessons[key, value] = _lesson(key, value, gains[0], gains[0] - margin, gains[0] + margin)
    if len(answer) == 1 and result.gain:  # then the final comparison measured just this
        [(key, value)] = answer.items()
        lessons[key, value] = _lesson(key, value, *np.log([result.gain.ratio, result.gain.low, result.gain.high]))
    return lessons


def _unbiased(trials: list[Trial]) -> list[Trial]:
    """A configuration was put forward for its screen's luck, so where it has fresh launches, only those count."""
    compared: list[Settings] = [trial.settings for trial in trials if trial.order.comparison is not None]
    return [trial for trial in trials if trial.order.purpose != "screen" or trial.settings not in compared]


def _lesson(key: str, value: Value, gain: float, low: float, high: float) -> Lesson:
    kind = "unclear"
    if low > 0 or high < 0:
        kind = "gain" if gain > 0 else "loss"
    elif max(-low, high) < _NOTHING:
        kind = "nothing"
    gain, low, high = np.clip([gain, low, high], -10, 10).round(4).tolist()
    return Lesson.model_validate({"key": key, "value": value, "kind": kind, "gain": gain, "low": low, "high": high})


def _failures(belief: Belief) -> dict[Setting, Lesson]:
    """The values that are themselves to blame for a crash or a refusal."""
    state, lessons = belief.state, {}
    worked = {setting for settings in belief.history.harmless for setting in settings.items()}
    for trial in state.trials:
        if not faults.blamed(state, trial) or trial.settings not in belief.history.crashed + belief.history.refused:
            continue
        kind, risk = ("crash", belief.crashes) if trial.verdict == "crashed" else ("harm", belief.refusals)
        for key, value in belief.culprits(trial.settings, risk).items():
            if (key, value) not in worked:
                fields = {"key": key, "value": value, "kind": kind, "reason": trial.fault[:200]}
                lessons[key, value] = Lesson.model_validate(fields)
    return lessons
