"""The campaigns in the log as they are at one moment, for the commands that only read."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from arbor_cli import patches
from arbor_cli.commands.selection import existing_home, meant_by, select_campaign, warn_of_namesake
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import absence
from arbor_eventstore.broker import streams
from arbor_eventstore.reader import to_entry
from arbor_schemas.errors import BadInput
from arbor_schemas.events import CampaignStarted
from arbor_schemas.protocol.fold import parse
from arbor_schemas.protocol.rules.base import Void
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


def read_campaign(word: str | None, with_patches: bool = False) -> tuple[Snapshot, State]:
    with Connector.open(existing_home()) as connector:
        return asyncio.run(_read_campaign(connector, word, with_patches))


def read_campaigns(words: Iterable[str]) -> list[tuple[Snapshot, State]]:
    with Connector.open(existing_home()) as connector:
        return [asyncio.run(_read_campaign(connector, word, with_patches=False)) for word in words]


async def _read_campaign(connector: Connector, word: str | None, with_patches: bool) -> tuple[Snapshot, State]:
    """The rest of the log is folded only if that is needed to tell which campaign `word` means."""
    names = await _claimed_names(connector)
    with suppress(BadInput):
        campaign = meant_by(names, word)
        snapshot = await _read(connector, campaign, with_patches)
        state = snapshot.states.get(campaign)
        if state and state.spec.name == names[campaign]:
            warn_of_namesake(names, word, campaign)
            return snapshot, state
    everything = await _read(connector, None, with_patches=False)
    campaign = select_campaign(everything.states, word).id
    snapshot = await _read(connector, campaign, with_patches)
    return snapshot, snapshot.states[campaign]


async def _claimed_names(connector: Connector) -> dict[str, str]:
    """By ID, oldest first, from the start events. Only the fold can tell whether a start is valid."""
    names: dict[str, str] = {}
    subject = f"{SUBJECT}.*.operator.CampaignStarted"
    sequence = 0
    async with connector.connection() as connection:
        while message := await connection.message(streams.LOG, seq=sequence + 1, next_by_subj=subject):
            sequence = message["seq"]
            entry = to_entry(message)
            with suppress(Void):
                _, event = parse(entry)
                if isinstance(event, CampaignStarted) and re.fullmatch(r"[\w-]+", entry.campaign):
                    names.setdefault(entry.campaign, event.spec.name)
    return names


async def _read(connector: Connector, campaign: str | None, with_patches: bool) -> Snapshot:
    async with connector.log(role=None, campaign=campaign) as log:
        states = log.states
        running = {state.id for state in states.values() if not state.result and connector.is_running(state.id)}
        diffs = {state.id: await patches.fetch(log, state) for state in states.values()} if with_patches else {}
        absent = await asyncio.gather(*(absence.absentees(log, state) for state in states.values()))
        return Snapshot(states, running, diffs, dict(zip(states, absent, strict=True)), log.now())
