"""The views `campaigns` and `model_calls`."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime

from arbor_eventstore.database.views.base import Campaign, Row, event_columns, gain_columns
from arbor_schemas.events import ModelCalled
from arbor_schemas.state import State
from arbor_schemas.views import measuring, points, summary


def campaign_rows(campaign: Campaign) -> Iterator[Row]:
    """The log cannot tell whether a campaign is running, so it is `interrupted` here, and `queries` corrects that."""
    state = campaign.state
    survey = state.survey
    overview = summary.summary(state, None)
    yield {
        **overview,
        **gain_columns(summary.headline_gain(state)),
        **_point_columns(state),
        "started": datetime.fromtimestamp(state.started_at, UTC),
        "ended": datetime.fromtimestamp(state.clock, UTC) if state.result else None,
        "message": overview["message"] or None,
        "metric": state.spec.goal.metric,
        "best_node": overview["best"]["node"],
        "command": overview["best"]["command"],
        "env": json.dumps(overview["best"]["env"]),
        "untried": json.dumps(overview["untried"]),
        "root_key": state.started.root_key,
        "spec": state.started.spec.model_dump_json(),
        "engine": survey.engine if survey else None,
        "engine_version": survey.version if survey else None,
        "model": survey.model if survey else None,
        "hardware": survey.hardware.name if survey else None,
    }


def _point_columns(state: State) -> Row:
    fields = points.points_json(state) | measuring.measuring_json(state)
    sides = {side: json.dumps(fields[side]) for side in ("before", "after") if fields[side]}
    return {"mode": fields["mode"], "limits_met": fields["limits_met"], **sides}


def model_call_rows(campaign: Campaign) -> Iterator[Row]:
    for accepted in campaign.history:
        event = accepted.event
        if type(event) is ModelCalled:  # isinstance is slow on pydantic's classes
            yield {
                **event_columns(accepted),
                **vars(event),
                "dollars": None if event.microdollars is None else event.microdollars / 10**6,
                "stop_reason": event.stop_reason or None,
                "error": event.error or None,
            }
