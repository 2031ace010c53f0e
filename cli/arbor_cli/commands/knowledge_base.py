"""Reads the knowledge base: what every campaign in the log learned, and whatever was imported into the log."""

import asyncio

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_eventstore.log import Log
from arbor_schemas.views.knowledge import Experience, Knowledge, experience


def load_knowledge(home: Home) -> Knowledge:
    async def read(connector: Connector) -> Knowledge:
        async with connector.log(role=None) as log:
            return await _collect(log)

    if not home.exists:
        return Knowledge(format=1, experiences=())
    with Connector.open(home) as connector:
        return asyncio.run(read(connector))


async def _collect(log: Log) -> Knowledge:
    """Oldest first. If a campaign occurs twice, a later import replaces an earlier one, and the log's own wins."""
    by_campaign: dict[str, Experience] = {}
    for ledger in list(log.ledgers.values()):
        if ledger.imported and ledger.imported.root_key == log.author.identity.root_key:
            imported = Knowledge.model_validate_json(await log.artifacts.get(ledger.imported.artifact))
            by_campaign |= {entry.campaign: entry for entry in imported.experiences}
    for state in log.states.values():
        if entry := experience(state):
            by_campaign[state.id] = entry
    return Knowledge(format=1, experiences=tuple(by_campaign.values()))
