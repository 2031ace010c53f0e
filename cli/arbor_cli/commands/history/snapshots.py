"""The campaigns in the log as they are at one moment, for the commands that only read."""

import asyncio
from collections.abc import Iterable
from typing import Any, NamedTuple

from arbor_cli import patches
from arbor_cli.commands.selection import existing_home, find_campaign
from arbor_cli.connection import Connector
from arbor_cli.view import absence
from arbor_eventstore.log import Log
from arbor_schemas.state import State
from arbor_schemas.views.campaign_json import campaign_json


class Snapshot(NamedTuple):
    states: dict[str, State]
    running: set[str]
    patches: dict[str, bytes]  # empty unless it was read `with_patches`
    absent: dict[str, str | None]  # the members of a fleet that each campaign is waiting for, in words
    broker_time: float

    def now(self, state: State) -> float | None:
        """None for a campaign that is not running, since its clock has stopped."""
        return self.broker_time if state.id in self.running else None

    def as_json(self, state: State) -> dict[str, Any]:
        fields = campaign_json(state, self.now(state), patches.as_text(self.patches[state.id]))
        return fields | {"waiting_for": self.absent[state.id] or fields["waiting_for"]}


def read_campaign(word: str | None, with_patches: bool = False) -> tuple[Snapshot, State]:
    with Connector.open(existing_home()) as connector:
        return asyncio.run(_read_campaign(connector, word, with_patches))


def read_campaigns(words: Iterable[str]) -> list[tuple[Snapshot, State]]:
    with Connector.open(existing_home()) as connector:
        return [asyncio.run(_read_campaign(connector, word, with_patches=False)) for word in words]


async def _read_campaign(connector: Connector, word: str | None, with_patches: bool) -> tuple[Snapshot, State]:
    campaign = await find_campaign(connector, word)
    async with connector.log(role=None, campaign=campaign) as log:
        snapshot = await snapshot_of(log.states, connector, log, with_patches)
    return snapshot, snapshot.states[campaign]


async def snapshot_of(states: dict[str, State], connector: Connector, log: Log, with_patches: bool) -> Snapshot:
    running = {state.id for state in states.values() if not state.result and connector.is_running(state.id)}
    diffs = {state.id: await patches.fetch(log, state) for state in states.values()} if with_patches else {}
    absent = await asyncio.gather(*(absence.absentees(log, state) for state in states.values()))
    return Snapshot(states, running, diffs, dict(zip(states, absent, strict=True)), log.now())
