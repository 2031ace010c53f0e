"""Starts, resumes or stops a campaign, follows it to its end, and prints the result."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace

from arbor_cli import patches
from arbor_cli.campaign_file import Campaign
from arbor_cli.commands import gating
from arbor_cli.commands.campaign.llama_server import with_program_path
from arbor_cli.commands.campaign.mode import TUNE, Mode
from arbor_cli.commands.campaign.operators import FleetOperator, LocalOperator
from arbor_cli.commands.campaign.outcome import Outcome, Wanted, conclude
from arbor_cli.commands.campaign.recallable import recallable
from arbor_cli.commands.knowledge_base import load_knowledge
from arbor_cli.commands.selection import existing_home, find_campaign
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.signals import cancel_on_signals
from arbor_eventstore.broker.connection import LogUnavailable
from arbor_eventstore.log import Log
from arbor_schemas.errors import Failed, Interrupted

Operator = LocalOperator | FleetOperator
Operation = Callable[[Operator], Awaitable[None]]

_PATCH_TIMEOUT = 5  # seconds; further signals are ignored meanwhile


def start(
    campaign: Campaign, use_knowledge: bool, json: bool, mode: Mode = TUNE, required: gating.Required = ()
) -> None:
    gating.check_possible(required, campaign.spec, mode.mode)
    home = Home.locate()
    if not home.credentials:
        campaign = replace(campaign, spec=with_program_path(campaign.spec))
    if use_knowledge:
        knowledge = recallable(load_knowledge(home))
        if knowledge.experiences:
            campaign = replace(campaign, inputs={**campaign.inputs, "knowledge": knowledge.model_dump_json().encode()})
    wanted = Wanted(json, required, campaign.notes)
    _operate(home.create(), lambda operator: operator.start(campaign, mode), wanted, new_id=secrets.token_hex(4))


def resume(
    prefix: str | None,
    json: bool,
    required: gating.Required = (),
    budget: str | None = None,
    launches: int | None = None,
) -> None:
    async def go_on(operator: Operator) -> None:
        state = operator.state
        if budget or launches or not state.result:
            gating.check_possible(required, state.spec, state.started.mode)
        await operator.resume(budget, launches)

    _operate(existing_home(), go_on, Wanted(json, required), prefix=prefix)


def stop(prefix: str | None, now: bool, json: bool) -> None:
    _operate(existing_home(), lambda operator: operator.stop(now), Wanted(json), prefix=prefix)


def _operate(
    home: Home, operation: Operation, wanted: Wanted, *, prefix: str | None = None, new_id: str | None = None
) -> None:
    """On a new campaign called `new_id`, or else on the one that `prefix` selects."""

    async def operate(connector: Connector) -> Outcome:
        campaign = new_id or await find_campaign(connector, prefix)
        async with connector.log("operator", campaign) as log:
            broker = connector.home_broker
            operator = LocalOperator(broker, log, campaign) if broker else FleetOperator(log, campaign)
            cancel_on_signals()
            error: Failed | Interrupted
            try:
                await operation(operator)
                patch = await patches.fetch(log, operator.state)
                return Outcome(operator.state, patch, ignored_edits=operator.ignored_edits)
            except asyncio.CancelledError:
                error = Interrupted(operator.interruption_message())
            except Failed as failure:
                error = failure
            if not wanted.json or campaign not in log.states:
                raise error
            return await _outcome_so_far(connector, log, operator, error)

    with Connector.open(home) as connector:
        try:
            outcome = asyncio.run(operate(connector))
        except asyncio.CancelledError:  # a signal while the connection was closing
            raise Interrupted("interrupted; arbor status shows where the campaign stands") from None
    conclude(home, outcome, wanted)


async def _outcome_so_far(connector: Connector, log: Log, operator: Operator, error: Failed | Interrupted) -> Outcome:
    state = operator.state
    try:
        patch = await asyncio.wait_for(patches.fetch(log, state), _PATCH_TIMEOUT)
    except (TimeoutError, LogUnavailable):
        raise error from None  # without its patch, the best command would be another one
    carries_on = not state.result and connector.is_running(state.id)
    return Outcome(state, patch, log.now() if carries_on else None, error, operator.ignored_edits)
