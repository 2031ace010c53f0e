"""Reads the knowledge base: what every campaign in the log learned, and whatever was imported into the log."""

import asyncio

from pydantic import ValidationError

from arbor_cli.commands import summaries
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import text
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.ledgers import MEMBERS
from arbor_eventstore.log import Log
from arbor_schemas.views.knowledge import Experience, Knowledge


def load_knowledge(home: Home) -> Knowledge:
    if not home.exists:
        return Knowledge(format=1, experiences=())
    with Connector.open(home) as connector:
        return asyncio.run(_collect(connector))


async def _collect(connector: Connector) -> Knowledge:
    """Oldest first. If a campaign occurs twice, a later import replaces an earlier one, and the log's own wins."""
    by_campaign: dict[str, Experience] = {}
    async with connector.log(role=None, campaign=MEMBERS) as log:
        known, _ = await summaries.current(connector, log)
        for name, artifact in known.imports.items():
            by_campaign |= {entry.campaign: entry for entry in await _imported(log, name, artifact)}
    for campaign, summary in known.campaigns.items():
        for key in summary.incomplete:
            text.print_notice(f"The log lacks a file of campaign {campaign}'s {key}, so knowledge has none either.")
        if entry := summary.experience():
            by_campaign[campaign] = entry
    return Knowledge(format=1, experiences=tuple(by_campaign.values()))


async def _imported(log: Log, name: str, artifact: str) -> tuple[Experience, ...]:
    try:
        return Knowledge.model_validate_json(await log.artifacts.get(artifact)).experiences
    except (ArtifactMissing, ValidationError):
        text.print_notice(f"The knowledge of {name} cannot be read, and is left out; import its file again.")
        return ()
