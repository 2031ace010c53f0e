"""The operator's commands: start, resume and stop a campaign, and see it to its end."""

import asyncio
import os
import secrets
import shutil
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from arbor_cli import knowledge, patches, programs, queries
from arbor_cli.campaign_file import Campaign, required_secrets
from arbor_cli.embedded import group
from arbor_cli.embedded.broker import Broker
from arbor_cli.embedded.home import Home
from arbor_cli.errors import BadInput, Failed, Interrupted
from arbor_cli.signals import cancel_on_signals, first
from arbor_cli.view import result, text
from arbor_cli.view.watch import watch
from arbor_eventstore.log import Log
from arbor_schemas.events import CampaignResumed, CampaignStarted, Event, StopRequested
from arbor_schemas.spec import Spec
from arbor_schemas.state import State
from arbor_schemas.summary import status, summary


class Operator:
    def __init__(self, broker: Broker, log: Log, campaign: str) -> None:
        self._broker, self._log, self._campaign = broker, log, campaign

    async def start(self, campaign: Campaign) -> None:
        inputs = {name: await self._log.artifacts.put(data) for name, data in campaign.inputs.items()}
        root_key, seed = self._log.author.identity.root_key, secrets.randbits(31)
        await self._run(
            [CampaignStarted(root_key=root_key, spec=campaign.spec, seed=seed, inputs=inputs)], campaign.secrets
        )

    async def resume(self) -> None:
        state = self._log.states[self._campaign]
        if not state.result:
            await self._run([CampaignResumed()], {}, needs=None if state.stop and state.stop.now else state.spec)

    async def stop(self, now: bool) -> None:
        request = StopRequested(now=now)
        if not self._ended() and self._broker.home.running(self._campaign):
            await self._ask(request)
            await first(watch(self._log, self._campaign), self._abandoned())
        if not self._ended():  # resumed first, or the pause would be charged to the budget
            spec = self._log.states[self._campaign].spec
            await self._run([CampaignResumed(), request], {}, needs=None if now else spec)

    async def _run(self, opening: list[Event], hidden: Mapping[str, str], needs: Spec | None = None) -> None:
        if not (lock := self._broker.home.occupy(self._campaign)):
            raise BadInput(f"campaign {self._campaign} is already running; see arbor status, or end it with arbor stop")
        with lock:
            if needs:
                _check_secrets(needs)
            for event in opening:
                await self._ask(event)
            with group.started(self._broker, self._log.states[self._campaign], hidden) as services:
                await first(watch(self._log, self._campaign), group.supervise(self._broker, services))

    async def _ask(self, event: Event) -> None:
        void = await self._log.append(self._campaign, event)
        if void and isinstance(event, CampaignStarted):  # the others are void only when there is nothing left to do
            raise Failed(f"the campaign could not start: {void}")

    def _ended(self) -> bool:
        return self._log.states[self._campaign].result is not None

    async def _abandoned(self) -> None:
        while self._broker.home.running(self._campaign):
            await asyncio.sleep(0.5)


def start(campaign: Campaign, informed: bool, json: bool) -> None:
    campaign = replace(campaign, spec=_with_program(campaign.spec))
    if informed and (known := knowledge.stored(Home.locate())).experiences:
        campaign = replace(campaign, inputs={**campaign.inputs, "knowledge": known.model_dump_json().encode()})
    _operate(Home.locate().create(), lambda operator: operator.start(campaign), json, new=True)


def resume(prefix: str | None, json: bool) -> None:
    _operate(queries.used_home(), Operator.resume, json, prefix)


def stop(prefix: str | None, now: bool, json: bool) -> None:
    _operate(queries.used_home(), lambda operator: operator.stop(now), json, prefix)


def _operate(
    home: Home, act: Callable[[Operator], Awaitable[None]], json: bool, prefix: str | None = None, new: bool = False
) -> None:
    async def operate(broker: Broker) -> tuple[State, str | None]:
        fresh = secrets.token_hex(4) if new else None
        async with broker.log(campaign=fresh) as log:
            campaign = fresh or queries.choose(log.states, prefix).id
            cancel_on_signals()
            try:
                await act(Operator(broker, log, campaign))
            except asyncio.CancelledError:
                raise Interrupted(_how_to_go_on(home, campaign)) from None
            return log.states[campaign], await patches.fetch(log, log.states[campaign])

    with Broker(home).joined() as broker:
        state, patch = asyncio.run(operate(broker))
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


def _how_to_go_on(home: Home, campaign: str) -> str:
    if home.running(campaign):
        return f"campaign {campaign} carries on in another process; see: arbor status {campaign}"
    return f"interrupted. Nothing is lost; continue with: arbor resume {campaign}"


def _check_secrets(spec: Spec) -> None:
    if missing := sorted(required_secrets(spec) - os.environ.keys()):
        raise BadInput(f"the server's command needs {', '.join(missing)}, which Arbor never stores; export and retry")


def _with_program(spec: Spec) -> Spec:
    """A bare `llama-server` becomes the path of the one that Arbor is set to use or has fetched."""
    serve, name = spec.serve, "llama-server"
    if serve.command[0] != name or ("PATH" in serve.env and shutil.which(name, path=serve.env["PATH"])):
        return spec
    if (program := str(programs.find(name))) == shutil.which(name):
        return spec
    return spec.model_copy(update={"serve": serve.model_copy(update={"command": (program, *serve.command[1:])})})
