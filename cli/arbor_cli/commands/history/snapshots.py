"""The campaigns in the log as they are at one moment, for the commands that only read."""

import asyncio
import re
from typing import Any, NamedTuple

from arbor_cli import patches
from arbor_cli.commands.selection import existing_home, select_campaign
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import absence
from arbor_eventstore.broker import streams
from arbor_schemas.protocol.signing import SUBJECT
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


def read_all_campaigns(home: Home, with_patches: bool) -> Snapshot:
    if not home.exists:
        return Snapshot(states={}, running=set(), patches={}, absent={}, broker_time=0)
    with Connector.open(home) as connector:
        return asyncio.run(_read(connector, None, with_patches))


def read_campaign(prefix: str | None, with_patches: bool = False) -> tuple[Snapshot, State]:
    """Reads one campaign. The rest of the log is folded only if that is needed to tell which one `prefix` means."""
    with Connector.open(existing_home()) as connector:
        if campaign := asyncio.run(_guess_campaign(connector, prefix)):
            snapshot = asyncio.run(_read(connector, campaign, with_patches))
            if campaign in snapshot.states:
                return snapshot, snapshot.states[campaign]
        everything = asyncio.run(_read(connector, None, with_patches=False))
        campaign = select_campaign(everything.states, prefix).id
        snapshot = asyncio.run(_read(connector, campaign, with_patches))
        return snapshot, select_campaign(snapshot.states, campaign)


async def _guess_campaign(connector: Connector, prefix: str | None) -> str | None:
    """By the subjects of the start events. It is a guess, since only the fold can tell whether a start is valid."""
    started = await _started_campaigns(connector)
    matches = [campaign for campaign in started if campaign.startswith(prefix or "")]
    if prefix is None:
        return matches[-1] if matches else None
    if prefix in matches:
        return prefix
    return matches[0] if len(matches) == 1 else None


async def _started_campaigns(connector: Connector) -> list[str]:
    """Oldest first."""
    campaigns: list[str] = []
    subject = f"{SUBJECT}.*.operator.CampaignStarted"
    sequence = 0
    async with connector.connection() as connection:
        while message := await connection.message(streams.LOG, seq=sequence + 1, next_by_subj=subject):
            sequence = message["seq"]
            campaign = message["subject"].split(".")[2]
            if campaign not in campaigns and re.fullmatch(r"[\w-]+", campaign):
                campaigns.append(campaign)
    return campaigns


async def _read(connector: Connector, campaign: str | None, with_patches: bool) -> Snapshot:
    async with connector.log(role=None, campaign=campaign) as log:
        states = log.states
        running = {state.id for state in states.values() if not state.result and connector.is_running(state.id)}
        diffs = {state.id: await patches.fetch(log, state) for state in states.values()} if with_patches else {}
        absent = await asyncio.gather(*(absence.absentees(log, state) for state in states.values()))
        return Snapshot(states, running, diffs, dict(zip(states, absent, strict=True)), log.now())
