"""Before the search: what similar campaigns learned, as priors."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from arbor_schemas.events import KnowledgeRecalled
from arbor_schemas.lessons import Lesson, Observation, Prior
from arbor_schemas.settings import Value
from arbor_schemas.state import State
from arbor_schemas.views.knowledge import Experience, context, similarity

_ALIKE = 0.1  # the least similarity that is worth recalling
_SOURCES = 5
_MOST, _LONGEST = 200, 160  # lessons or priors in an event, and bytes in one's setting
_INHERITED = 0.95  # the risk that a failure in the very same setting carries over
_OBSERVED_BYTES = 80_000  # in an event


def recall(state: State, experiences: Sequence[Experience]) -> KnowledgeRecalled:
    here = context(state)
    alike = sorted(((similarity(here, e.context), e) for e in reversed(experiences)), key=lambda pair: -pair[0])
    sources = [(weight, experience) for weight, experience in alike[:_SOURCES] if weight >= _ALIKE]
    heard = defaultdict[tuple[str, Value], list[tuple[float, Lesson]]](list)
    for weight, experience in sources:
        for lesson in experience.lessons or _raw(experience):
            if len(f"{lesson.key}{lesson.value}".encode()) <= _LONGEST:
                heard[lesson.key, lesson.value].append((weight, lesson))
    return KnowledgeRecalled(
        sources={experience.campaign[:64]: round(weight, 3) for weight, experience in sources},
        priors=tuple(map(_weigh, heard.values()))[:_MOST],
        observations=_observations(state, sources[0][1]) if sources else (),
    )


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


def _observations(state: State, experience: Experience) -> tuple[Observation, ...]:
    """As changes to this campaign's original, which may differ from that one's. The latest, if not all fit."""
    found, size = [], 0
    for seen in reversed(experience.observations):
        found.append(seen.model_copy(update={"settings": state.changes(experience.original | seen.settings)}))
        size += len(found[-1].model_dump_json().encode())
        if size > _OBSERVED_BYTES:
            return tuple(reversed(found[:-1]))
    return tuple(reversed(found))
