"""The operator's commands: start, resume and stop a campaign, and see it to its end."""

import asyncio
import secrets
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import replace

from arbor_cli import patches
from arbor_cli.campaign_file import Campaign
from arbor_cli.commands.campaign.operators import EmbeddedOperator, FleetOperator
from arbor_cli.commands.history import knowledge, queries
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.local import programs
from arbor_cli.signals import cancel_on_signals
from arbor_cli.view import result, text
from arbor_schemas.errors import Failed, Interrupted
from arbor_schemas.spec import Spec
from arbor_schemas.state import State
from arbor_schemas.views.summary import status, summary

Act = Callable[[EmbeddedOperator | FleetOperator], Awaitable[None]]


def start(campaign: Campaign, informed: bool, json: bool) -> None:
    if not (home := Home.locate()).credentials:
        campaign = replace(campaign, spec=_with_program(campaign.spec))
    if informed and (known := knowledge.stored(home)).experiences:
        campaign = replace(campaign, inputs={**campaign.inputs, "knowledge": known.model_dump_json().encode()})
    _operate(home.create(), lambda operator: operator.start(campaign), json, new=True)


def resume(prefix: str | None, json: bool) -> None:
    _operate(queries.used_home(), lambda operator: operator.resume(), json, prefix)


def stop(prefix: str | None, now: bool, json: bool) -> None:
    _operate(queries.used_home(), lambda operator: operator.stop(now), json, prefix)


def _operate(home: Home, act: Act, json: bool, prefix: str | None = None, new: bool = False) -> None:
    async def operate(connector: Connector) -> tuple[State, str | None]:
        fresh = secrets.token_hex(4) if new else None
        async with connector.log("operator", fresh) as log:
            name = fresh or queries.choose(log.states, prefix).id
            broker = connector.home_broker
            operator = EmbeddedOperator(broker, log, name) if broker else FleetOperator(log, name)
            cancel_on_signals()
            try:
                await act(operator)
            except asyncio.CancelledError:
                raise Interrupted(operator.parting()) from None
            return operator.state, await patches.fetch(log, operator.state)

    with Connector.open(home) as connector:
        state, patch = asyncio.run(operate(connector))
    _tell(home, state, patch, json)


def _tell(home: Home, state: State, patch: str | None, json: bool) -> None:
    if json:
        text.print_json(summary(state, None, patch))
    if state.paused and not state.result:
        raise Failed(
            f"campaign {state.id} is paused. {state.paused.reason}\nThen continue with: arbor resume {state.id}"
        )
    if status(state, running=False) == "failed":
        raise Failed("\n".join(result.failure(state)))
    if not json:
        text.print_lines(result.report(state, patches.save(home, state, patch)))


def _with_program(spec: Spec) -> Spec:
    """A bare `llama-server` becomes the path of the one that Arbor is set to use or has fetched."""
    serve, name = spec.serve, "llama-server"
    if serve.command[0] != name or ("PATH" in serve.env and shutil.which(name, path=serve.env["PATH"])):
        return spec
    if (program := str(programs.find(name))) == shutil.which(name):
        return spec
    return spec.model_copy(update={"serve": serve.model_copy(update={"command": (program, *serve.command[1:])})})
