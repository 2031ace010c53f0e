"""The view `steerings`."""

from collections.abc import Iterator

from arbor_eventstore.database.views.base import Campaign, Row, event_columns, gain_columns
from arbor_schemas.settings import describe


def steering_rows(campaign: Campaign) -> Iterator[Row]:
    steerings = {steering.position: steering for steering in campaign.state.steerings}
    results = {reopening.position: reopening.result for reopening in campaign.state.reopenings}
    for accepted in campaign.history:
        if steering := steerings.get(accepted.position):
            event = steering.event
            result = results.get(steering.position)
            yield {
                **event_columns(accepted),
                **gain_columns(result.gain if result else None),
                "title": str(event),
                "seconds": event.seconds,
                "launches": event.launches,
                "max_kl": event.max_kl,
                "tries": [describe(settings) for settings in event.tries],
                "bans": list(event.bans),
                "first_trial": steering.first_trial,
                "reopened": result is not None,
                "best_node": result.node if result else None,
            }
