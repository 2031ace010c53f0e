"""The views `lessons` and `effects`."""

import json
from collections.abc import Iterator

from arbor_eventstore.database.views.base import Campaign, Row
from arbor_schemas.lessons import Lesson
from arbor_schemas.settings import describe
from arbor_schemas.views import summary


def lesson_rows(campaign: Campaign) -> Iterator[Row]:
    for lesson in summary.lessons(campaign.state):
        yield _effect_columns(lesson) | {"reason": lesson.reason or None}


def effect_rows(campaign: Campaign) -> Iterator[Row]:
    for lesson in summary.effects(campaign.state):
        yield _effect_columns(lesson)


def _effect_columns(lesson: Lesson) -> Row:
    ratios = summary.effect_ratios(lesson)
    return {
        "setting": lesson.key,
        "value": json.dumps(lesson.value) if isinstance(lesson.value, bool) else lesson.value,
        "title": describe({lesson.key: lesson.value}),
        "finding": lesson.kind,
        "ratio": ratios["ratio"],
        "ratio_low": ratios["low"],
        "ratio_high": ratios["high"],
    }
