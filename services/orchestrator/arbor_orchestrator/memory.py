"""Knowledge: recalled as priors before the search, and distilled into lessons after it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from arbor_orchestrator.belief import Belief
from arbor_schemas.events import KnowledgeRecalled, LessonsDistilled
from arbor_schemas.knowledge import Experience, context, similarity
from arbor_schemas.lessons import Lesson, Prior
from arbor_schemas.settings import PATCH, Value
from arbor_schemas.state import State

_ALIKE = 0.1  # the least similarity that is worth recalling
_SOURCES = 5
_MOST, _LONGEST = 200, 160  # lessons or priors in an event, and bytes in one's setting
_INHERITED = 0.95  # the risk that a failure in the very same setting carries over
_GUILTY = 0.7
_TRIFLE = 0.02  # in logs
_VAGUE = 0.06  # a deviation beyond which "it does nothing" is not known


def recall(state: State, experiences: Sequence[Experience]) -> KnowledgeRecalled:
    here = context(state)
    alike = sorted(((similarity(here, e.context), e) for e in reversed(experiences)), key=lambda pair: -pair[0])
    sources = [(weight, experience) for weight, experience in alike[:_SOURCES] if weight >= _ALIKE]
    heard = defaultdict[tuple[str, Value], list[tuple[float, Lesson]]](list)
    for weight, experience in sources:
        for lesson in experience.lessons or _raw(experience):
            if len(f"{lesson.key}{lesson.value}".encode()) <= _LONGEST:
                heard[lesson.key, lesson.value].append((weight, lesson))
    priors = tuple(map(_weigh, heard.values()))[:_MOST]
    return KnowledgeRecalled(sources={e.campaign[:64]: round(weight, 3) for weight, e in sources}, priors=priors)


def _raw(experience: Experience) -> Iterator[Lesson]:
    """From a campaign that never closed: its attempts that changed one thing."""
    for attempt in experience.attempts:
        (key, value), *others = list(attempt.change.items()) or [("", None)]
        if value is not None and not others and attempt.outcome == "crashed":
            yield Lesson(key=key, value=value, kind="crash", reason=attempt.reason)
        elif value is not None and not others and attempt.ratio and attempt.outcome in ("kept", "open"):
            yield Lesson(key=key, value=value, kind="unclear", gain=max(-1, min(math.log(attempt.ratio), 1)))


def _weigh(heard: list[tuple[float, Lesson]]) -> Prior:
    """The most similar comes first. It sets the trust, since two distant campaigns do not make a near one."""
    nearest, first = heard[0]
    total = sum(weight for weight, _ in heard)
    timed = [(w / 2 if one.kind == "unclear" else w, one.gain) for w, one in heard if one.kind not in ("crash", "harm")]

    def risk(kind: str) -> float:
        return _INHERITED * math.sqrt(nearest) * sum(weight for weight, one in heard if one.kind == kind) / total

    return Prior(
        key=first.key,
        value=first.value,
        gain=sum(weight * gain for weight, gain in timed) / sum(weight for weight, _ in timed) if timed else 0,
        trust=max((weight for weight, _ in timed), default=0),
        crash_risk=risk("crash"),
        accuracy_risk=risk("harm"),
        lesson=str(first)[:160],
    )


def forgiving(state: State) -> State | None:
    """Without the failures that were only inherited, if there are any."""
    if state.recalled is None or not any(prior.crash_risk or prior.accuracy_risk for prior in state.recalled.priors):
        return None
    priors = tuple(prior.model_copy(update={"crash_risk": 0, "accuracy_risk": 0}) for prior in state.recalled.priors)
    return state.but(recalled=state.recalled.model_copy(update={"priors": priors}))


def distil(state: State) -> LessonsDistilled:
    """From this campaign's launches alone, or hearsay would be passed on as experience."""
    belief = Belief(state.but(recalled=None), strict=False, priors=False)
    tried = dict.fromkeys(setting for trial in state.trials if trial.stands for setting in trial.settings.items())
    general = ((key, value) for key, value in tried if not key.startswith(PATCH))  # those mean nothing elsewhere
    return LessonsDistilled(lessons=tuple(_lesson(belief, key, value) for key, value in general)[:_MOST])


def _lesson(belief: Belief, key: str, value: Value) -> Lesson:
    state = belief.state
    for kind, verdict, risk in ("crash", "crashed", belief.crashes), ("harm", "harmful", belief.refusals):
        blamed = [t.review for t in state.trials if t.verdict == verdict and t.settings.get(key) == value and t.review]
        if blamed and risk.of({key: value}) > _GUILTY:
            reason = blamed[-1].findings[0].detail[:200]
            return Lesson.model_validate({"key": key, "value": value, "kind": kind, "reason": reason})
    rest = {other: kept for other, kept in state.nodes[state.baseline].settings.items() if other != key}
    means, variances = belief.gain([{**rest, key: value}], over=rest)
    gain, deviation = round(float(means[0]), 4), math.sqrt(variances[0])
    if abs(gain) > max(_TRIFLE, 1.5 * deviation):
        return Lesson(key=key, value=value, kind="gain" if gain > 0 else "loss", gain=gain)
    return Lesson(key=key, value=value, kind="nothing" if deviation < _VAGUE else "unclear", gain=gain)
