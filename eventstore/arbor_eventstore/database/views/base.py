"""What a view's rows are made from, and the columns that several views share."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from arbor_schemas.events import Event, Gain
from arbor_schemas.state import State, Trial

Row = dict[str, Any]  # by column; keys that are not columns of the view are ignored


class AcceptedEvent(NamedTuple):
    """An event that is not void."""

    position: int
    time: datetime
    role: str
    author: str
    event: Event


class Timeline(NamedTuple):
    """When a trial was ordered, started and ended, and which profiler claimed it last."""

    ordered: datetime
    started: datetime | None = None
    ended: datetime | None = None
    profiler: str | None = None


class Campaign(NamedTuple):
    """A campaign, and what has changed in it since its checkpoint. Without a checkpoint, that is all of it."""

    state: State  # at the end of its log
    history: Sequence[AcceptedEvent]  # the new events
    trials: Sequence[Trial]  # those that have changed
    timelines: Sequence[Timeline]  # of every trial
    tree: State  # with only the nodes whose rows have changed, their trials, and the calibration


def event_columns(accepted: AcceptedEvent) -> Row:
    return {"position": accepted.position, "time": accepted.time, "role": accepted.role, "author": accepted.author}


def gain_columns(gain: Gain | None) -> Row:
    if gain is None:
        return {"gain": None, "gain_low": None, "gain_high": None}
    return {"gain": gain.ratio, "gain_low": gain.low, "gain_high": gain.high}
