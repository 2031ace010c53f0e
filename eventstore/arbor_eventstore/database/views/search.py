"""The views `nodes` and `scores`."""

import json
from collections.abc import Iterator

from arbor_eventstore.database.views.base import Campaign, Row
from arbor_schemas.views import summary


def node_rows(campaign: Campaign) -> Iterator[Row]:
    for row in summary.node_rows(campaign.tree):
        change = None if row["change"] is None else json.dumps(row["change"])
        yield {**row, "change": change, "settings": json.dumps(row["settings"])}


def score_rows(campaign: Campaign) -> Iterator[Row]:
    for node in campaign.tree.nodes:
        if not node.opened:
            continue
        for chosen, scores in [(True, node.opened.scores), (False, node.opened.rivals)]:
            for score in scores:
                h = score.h if score.cost else None  # h divides by the cost
                yield {**vars(score), "node": node.opened.node, "chosen": chosen, "h": h}
