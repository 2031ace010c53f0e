"""Starting, resuming and stopping one campaign: with services of its own, or in a fleet that is already there."""

import asyncio
import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from arbor_cli.campaign_file import Campaign, required_secrets
from arbor_cli.local import services as group
from arbor_cli.local.broker import HomeBroker
from arbor_cli.signals import first
from arbor_cli.view.watch import watch
from arbor_common import trees
from arbor_eventstore.log import Log
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.events import CampaignResumed, CampaignStarted, Event, StopRequested
from arbor_schemas.spec import Spec
from arbor_schemas.state import State


class _Operator:
    def __init__(self, log: Log, campaign: str) -> None:
        self._log, self._campaign = log, campaign

    @property
    def state(self) -> State:
        return self._log.states[self._campaign]

    async def _opening(self, spec: Spec, inputs: Mapping[str, bytes]) -> CampaignStarted:
        digests = {name: await self._log.artifacts.put(data) for name, data in inputs.items()}
        root_key = self._log.author.identity.root_key
        return CampaignStarted(root_key=root_key, spec=spec, seed=secrets.randbits(31), inputs=digests)

    async def _ask(self, event: Event) -> None:
        void = await self._log.append(self._campaign, event)
        if void and isinstance(event, CampaignStarted):  # the others are void only when there is nothing left to do
            raise Failed(f"the campaign could not start: {void}")


class EmbeddedOperator(_Operator):
    def __init__(self, broker: HomeBroker, log: Log, campaign: str) -> None:
        super().__init__(log, campaign)
        self._broker = broker

    async def start(self, campaign: Campaign) -> None:
        await self._run([await self._opening(campaign.spec, campaign.inputs)], campaign.secrets)

    async def resume(self) -> None:
        if not (state := self.state).result:
            await self._run([CampaignResumed()], {}, needs=None if state.stop and state.stop.now else state.spec)

    async def stop(self, now: bool) -> None:
        request = StopRequested(now=now)
        if not self.state.result and self._broker.home.running(self._campaign):
            await self._ask(request)
            await first(watch(self._log, self._campaign), self._abandoned())
        if not self.state.result:  # resumed first, or the pause would be charged to the budget
            await self._run([CampaignResumed(), request], {}, needs=None if now else self.state.spec)

    def parting(self) -> str:
        if self._broker.home.running(self._campaign):
            return f"campaign {self._campaign} carries on in another process; see: arbor status {self._campaign}"
        return f"interrupted. Nothing is lost; continue with: arbor resume {self._campaign}"

    async def _run(self, opening: list[Event], hidden: Mapping[str, str], needs: Spec | None = None) -> None:
        if not (lock := self._broker.home.occupy(self._campaign)):
            raise BadInput(f"campaign {self._campaign} is already running; see arbor status, or end it with arbor stop")
        with lock:
            if needs:
                _check_secrets(needs)
            for event in opening:
                await self._ask(event)
            with group.started(self._broker, self.state, hidden) as services:
                await first(watch(self._log, self._campaign), group.supervise(self._broker, services))

    async def _abandoned(self) -> None:
        while self._broker.home.running(self._campaign):
            await asyncio.sleep(0.5)


class FleetOperator(_Operator):
    """It only asks and watches: the campaign does not depend on it."""

    async def start(self, campaign: Campaign) -> None:
        source = campaign.spec.serve.source
        packed = {"source": await asyncio.to_thread(_pack, source)} if source else {}
        opening = await self._opening(campaign.spec, campaign.inputs | packed)
        await self._ask(opening.model_copy(update={"fleet": True, "revoked": self._log.revoked}))
        if self._campaign not in self._log.states:
            raise Failed("the campaign could not start: these credentials are revoked; get new ones with arbor enroll")
        await watch(self._log, self._campaign)

    async def resume(self) -> None:
        if self.state.result:
            return
        if self.state.paused:  # only then: the time since the last event is not charged
            await self._ask(CampaignResumed())
        await watch(self._log, self._campaign)

    async def stop(self, now: bool) -> None:
        asked = self.state.stop
        if not self.state.result and (asked is None or (now and not asked.now)):
            await self._ask(StopRequested(now=now))
        await self.resume()

    def parting(self) -> str:
        if (name := self._campaign) not in self._log.states:
            return "interrupted while starting; arbor list shows whether the campaign began"
        return f"detached; campaign {name} carries on.\nWatch it: arbor resume {name}\nEnd it: arbor stop {name}"


def _pack(source: str) -> bytes:
    try:
        return trees.pack(Path(source))
    except OSError as error:
        raise BadInput(f"serve.source: {error.filename} cannot be read ({error.strerror}); mend or remove it") from None


def _check_secrets(spec: Spec) -> None:
    if missing := sorted(required_secrets(spec) - os.environ.keys()):
        raise BadInput(f"the server's command needs {', '.join(missing)}, which Arbor never stores; export and retry")
