"""The views of `arbor sql`.

To add a view:

1. Declare its columns in `columns.toml`, with `campaign` first.
2. Write a function that yields its rows for one `Campaign`. Leave out the `campaign` column; any other column that
   is left out is NULL.
3. List the function in `ROW_FUNCTIONS`, with the unit that its rows belong to.
4. Describe the view in `docs/sql.md`.

Caches are rebuilt when the code changes, so there is nothing to migrate.
"""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from arbor_eventstore.database.views import campaigns, decisions, lessons, search, steerings, trials
from arbor_eventstore.database.views.base import Campaign, Row


class RowFunction(NamedTuple):
    """The function yields the rows of each `unit` that has changed, and they replace that unit's earlier rows."""

    rows: Callable[[Campaign], Iterable[Row]]
    unit: Literal["campaign", "event", "trial", "node"]
    column: str = ""  # with the number of the trial or the node


# Every view but `events`, which also holds void events, and so is written by `replay`.
ROW_FUNCTIONS = {
    "campaigns": RowFunction(campaigns.campaign_rows, "campaign"),
    "model_calls": RowFunction(campaigns.model_call_rows, "event"),
    "nodes": RowFunction(search.node_rows, "node", "id"),
    "scores": RowFunction(search.score_rows, "node", "node"),
    "trials": RowFunction(trials.trial_rows, "trial", "id"),
    "points": RowFunction(trials.point_rows, "trial", "trial"),
    "requests": RowFunction(trials.request_rows, "trial", "trial"),
    "bottlenecks": RowFunction(trials.bottleneck_rows, "trial", "trial"),
    "votes": RowFunction(decisions.vote_rows, "event"),
    "constraints": RowFunction(decisions.constraint_rows, "campaign"),
    "lessons": RowFunction(lessons.lesson_rows, "campaign"),
    "effects": RowFunction(lessons.effect_rows, "campaign"),
    "steerings": RowFunction(steerings.steering_rows, "event"),
}
