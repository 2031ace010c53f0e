"""Before the search: what similar campaigns learned, as priors."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from arbor_schemas.events import KnowledgeRecalled
from arbor_schemas.lessons import Lesson, Observation, Prior
from arbor_schemas.settings import Value
from arbor_schemas.state import State
from arbor_schemas.views.knowledge import MAX_SOURCES, Experience, context, similarity

_MIN_SIMILARITY = 0.1
_INHERITED_RISK = 0.95  # that a failure happens again, on an identical server and workload

# So that all of it fits in one event.
_MAX_PRIORS = 200
_MAX_SETTING_BYTES = 160
_MAX_OBSERVATION_BYTES = 80_000


class _Source(NamedTuple):
    similarity: float
    experience: Experience


def recall(state: State, experiences: Sequence[Experience]) -> KnowledgeRecalled:
    sources = _most_similar(state, experiences)
    by_setting = defaultdict[tuple[str, Value], list[tuple[float, Lesson]]](list)
    for weight, experience in sources:
        for lesson in experience.lessons or _lessons_from_attempts(experience):
            if len(f"{lesson.key}{lesson.value}".encode()) <= _MAX_SETTING_BYTES:
                by_setting[lesson.key, lesson.value].append((weight, lesson))
    priors = [_combine_into_prior(lessons) for lessons in by_setting.values()]
    return KnowledgeRecalled(
        sources={experience.campaign[:64]: round(weight, 3) for weight, experience in sources},
        priors=tuple(priors[:_MAX_PRIORS]),
        observations=_latest_observations(state, sources[0].experience) if sources else (),
    )


def _most_similar(state: State, experiences: Sequence[Experience]) -> list[_Source]:
    """The most similar first, and among equals the latest."""
    here = context(state)
    sources = [_Source(similarity(here, experience.context), experience) for experience in reversed(experiences)]
    sources.sort(key=lambda source: -source.similarity)
    return [source for source in sources[:MAX_SOURCES] if source.similarity >= _MIN_SIMILARITY]


def _lessons_from_attempts(experience: Experience) -> Iterator[Lesson]:
    """A campaign that never closed has no lessons, so its attempts that changed one setting stand in."""
    for attempt in experience.attempts:
        if len(attempt.change) != 1:
            continue
        [(key, value)] = attempt.change.items()
        if value is None:
            continue
        if attempt.outcome == "crashed":
            yield Lesson(key=key, value=value, kind="crash", reason=attempt.reason)
        elif attempt.ratio and attempt.outcome in ("kept", "open"):
            yield Lesson(key=key, value=value, kind="unclear", gain=max(-1, min(math.log(attempt.ratio), 1)))


def _combine_into_prior(lessons: list[tuple[float, Lesson]]) -> Prior:
    """The mean of the lessons on one setting, weighted by similarity. The most similar lesson comes first."""
    highest_similarity, closest = lessons[0]
    total_weight = sum(weight for weight, _ in lessons)

    def risk(kind: str) -> float:
        failed_weight = sum(weight for weight, lesson in lessons if lesson.kind == kind)
        return _INHERITED_RISK * math.sqrt(highest_similarity) * failed_weight / total_weight

    weights = []
    weighted_gains = []
    for similarity_weight, lesson in lessons:
        if lesson.kind not in ("crash", "harm"):
            weight = similarity_weight / 2 if lesson.kind == "unclear" else similarity_weight
            weights.append(weight)
            weighted_gains.append(weight * lesson.gain)

    return Prior(
        key=closest.key,
        value=closest.value,
        gain=sum(weighted_gains) / sum(weights) if weights else 0,
        trust=max(weights, default=0),  # not their sum: two distant campaigns do not make a close one
        crash_risk=risk("crash"),
        accuracy_risk=risk("harm"),
        lesson=str(closest)[:160],
    )


def _latest_observations(state: State, experience: Experience) -> tuple[Observation, ...]:
    """As many as fit, restated as changes to this campaign's original, which may differ from the earlier one's."""
    latest_first = []
    size = 0
    for observation in reversed(experience.observations):
        settings = state.changes(experience.original | observation.settings)
        restated = observation.model_copy(update={"settings": settings})
        size += len(restated.model_dump_json().encode())
        if size > _MAX_OBSERVATION_BYTES:
            break
        latest_first.append(restated)
    return tuple(reversed(latest_first))
