"""Appends a steering to a campaign's log, and says what follows from it."""

import asyncio

from arbor_cli.commands.campaign.resuming import going_on
from arbor_cli.commands.selection import existing_home, find_campaign
from arbor_cli.commands.steering import checks
from arbor_cli.commands.steering.notes import notes
from arbor_cli.connection import Connector
from arbor_cli.view import text
from arbor_schemas.errors import BadInput
from arbor_schemas.events import CampaignSteered
from arbor_schemas.state import State


def steer(word: str | None, event: CampaignSteered, json: bool) -> None:
    with Connector.open(existing_home()) as connector:
        event, before, after = asyncio.run(_append(connector, word, event))
        lines = notes(before, after, event, connector.is_running(after.id))
    if not json:
        text.print_lines([f"Steered campaign {after.id}: {event}.", *lines])
        return
    budget = after.spec.budget
    text.print_json(
        {
            "campaign": after.id,
            "steering": event.model_dump(mode="json", include={"seconds", "launches", "max_kl", "tries", "bans"}),
            "budget": {"time": budget.time, "launches": budget.launches},
            "max_kl": after.spec.goal.accuracy.max_kl,
            "notes": lines,
        }
    )


async def _append(
    connector: Connector, word: str | None, event: CampaignSteered
) -> tuple[CampaignSteered, State, State]:
    """The event as it was appended, and the campaign before and after it."""
    campaign = await _find(connector, word, event)
    async with connector.log("operator", campaign) as log:
        state = log.states[campaign]
        connector.home.refuse_if_events_were_lost(state)
        event = going_on(state, event, log.revoked)
        checks.refuse_if_unfit(state, event)
        if reason := await log.append(state.id, event):
            raise BadInput(f"campaign {state.id} cannot take this: {reason}")
        return event, state, log.states[state.id]


async def _find(connector: Connector, word: str | None, event: CampaignSteered) -> str:
    """In `--try --max-num-seqs 256`, the value stands where an ID would."""
    has_bare_flag = any(True in settings.values() for settings in event.tries) or any("=" not in b for b in event.bans)
    try:
        return await find_campaign(connector, word)
    except BadInput:
        if word is None or not has_bare_flag:
            raise
        raise BadInput(
            "no campaign has that ID or name; see arbor list. If it is a setting's value, write --flag=value"
        ) from None
