"""`arbor list`. A campaign that is running is folded, and any other is shown from its summary."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from arbor_cli import patches
from arbor_cli.commands import summaries
from arbor_cli.commands.history.snapshots import Snapshot, snapshot_of
from arbor_cli.commands.selection import NO_CAMPAIGNS
from arbor_cli.commands.summaries import Summary
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import listing, text
from arbor_eventstore.ledgers import MEMBERS
from arbor_eventstore.log import Log

Row = TypeVar("Row")
RowMaker = Callable[[Summary, Snapshot, Log], Awaitable[Row]]


def campaigns(json: bool) -> None:
    if json:
        text.print_json(_rows(_json_object))
    elif entries := _rows(_entry):
        listing.print_entries(entries)


def _rows(make: RowMaker[Row]) -> list[Row]:
    home = Home.locate()
    rows = []
    if home.exists:
        with Connector.open(home) as connector:
            rows = asyncio.run(_read(connector, make))
    if not rows:
        text.print_notice(f"There are {NO_CAMPAIGNS}")
    return rows


async def _read(connector: Connector, make: RowMaker[Row]) -> list[Row]:
    async with connector.log(role=None, campaign=MEMBERS) as log:
        known, folded = await summaries.current(connector, log, with_running=True)
        live = await snapshot_of(folded, connector, log, with_patches=False)
        return [await make(summary, live, log) for summary in known.campaigns.values()]


async def _entry(summary: Summary, live: Snapshot, _: Log) -> listing.Entry:
    campaign = summary.entry.campaign
    if campaign in live.running:
        return listing.entry(live.states[campaign], running=True, absent=live.absent[campaign])
    return summary.entry._replace(started=listing.local_time(summary.started_at))


async def _json_object(summary: Summary, live: Snapshot, log: Log) -> dict[str, Any]:
    campaign = summary.entry.campaign
    patch = await patches.joined(log, summary.patches)
    if campaign in live.running:
        state = live.states[campaign]
        return listing.context_json(state) | live._replace(patches={campaign: patch}).as_json(state)
    fields = summary.as_json()
    fields["best"]["patch"] = patches.as_text(patch)
    return fields
