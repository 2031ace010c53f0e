"""The views of `arbor sql`.

To add a view:

1. Declare its columns in `columns.toml`, with `campaign` first.
2. Write a function that yields its rows for one `Campaign`. Leave out the `campaign` column; any other column that
   is left out is NULL.
3. List the function in `ROW_FUNCTIONS`.
4. Describe the view in `docs/sql.md`.

Caches are rebuilt when the code changes, so there is nothing to migrate.
"""

from collections.abc import Callable, Iterable

from arbor_eventstore.database.views import campaigns, decisions, lessons, search, steerings, trials
from arbor_eventstore.database.views.base import Campaign, Row

# Every view but `events`, which also holds void events, and so is written by `replay`.
ROW_FUNCTIONS: dict[str, Callable[[Campaign], Iterable[Row]]] = {
    "campaigns": campaigns.campaign_rows,
    "model_calls": campaigns.model_call_rows,
    "nodes": search.node_rows,
    "scores": search.score_rows,
    "trials": trials.trial_rows,
    "points": trials.point_rows,
    "requests": trials.request_rows,
    "bottlenecks": trials.bottleneck_rows,
    "votes": decisions.vote_rows,
    "constraints": decisions.constraint_rows,
    "lessons": lessons.lesson_rows,
    "effects": lessons.effect_rows,
    "steerings": steerings.steering_rows,
}
