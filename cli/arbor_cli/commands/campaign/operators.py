"""The two ways to operate a campaign: with services that this command starts, or in a fleet that is already running."""

import asyncio
import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from arbor_cli.campaign_file import Campaign
from arbor_cli.commands.campaign import edited_file, resuming
from arbor_cli.commands.campaign.mode import Mode
from arbor_cli.home import Home
from arbor_cli.local import services
from arbor_cli.local.broker import HomeBroker
from arbor_cli.signals import first
from arbor_cli.view import text
from arbor_cli.view.watch import watch
from arbor_common import trees
from arbor_eventstore.log import Log
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.events import CampaignResumed, CampaignStarted, CampaignSteered, Event, StopRequested
from arbor_schemas.protocol.rules.reopening import standing_result
from arbor_schemas.spec import Spec
from arbor_schemas.state import State

_POLL_INTERVAL = 0.5  # seconds


class _Operator:
    def __init__(self, log: Log, campaign: str) -> None:
        self._log = log
        self._campaign = campaign
        self.ignored_edits: list[str] = []

    @property
    def state(self) -> State:
        return self._log.states[self._campaign]

    async def _start_event(self, spec: Spec, inputs: Mapping[str, bytes], mode: Mode) -> CampaignStarted:
        digests = {name: await self._log.artifacts.put(data) for name, data in inputs.items()}
        root_key = self._log.author.identity.root_key
        return CampaignStarted(
            root_key=root_key, spec=spec, seed=secrets.randbits(31), inputs=digests, **mode._asdict()
        )

    async def _append(self, event: Event) -> None:
        void_reason = await self._log.append(self._campaign, event)
        # A resume or a stop is void only when there is nothing left to do.
        if void_reason and isinstance(event, CampaignStarted):
            raise Failed(f"the campaign could not start: {void_reason}")
        if isinstance(event, CampaignSteered):
            if void_reason:
                raise Failed(f"nothing was added to the budget: {void_reason}")
            resuming.announce(self.state, event)
            self._tell_of_edits()  # only now, or an edit of the budget would be advised although it has been made

    def _prepare_resume(self, budget: str | None, launches: int | None) -> list[Event]:
        """Returns the event that adds to the budget, if any was asked for."""
        if more := resuming.more_budget(budget, launches):
            return [resuming.going_on(self.state, more, self._log.revoked)]
        self._tell_of_edits()
        return []

    def _tell_of_edits(self) -> None:
        self.ignored_edits = edited_file.notices(Home.locate(), self.state)
        if self.ignored_edits:
            text.print_notice(*self.ignored_edits)

    def _remember_file(self, campaign: Campaign, mode: Mode) -> None:
        if campaign.file and mode.mode == "tune":
            edited_file.remember(Home.locate(), self._campaign, campaign.file)


class LocalOperator(_Operator):
    """Runs the services on this machine, for as long as the command lasts."""

    def __init__(self, broker: HomeBroker, log: Log, campaign: str) -> None:
        super().__init__(log, campaign)
        self._broker = broker

    async def start(self, campaign: Campaign, mode: Mode) -> None:
        started = await self._start_event(campaign.spec, campaign.inputs, mode)
        self._remember_file(campaign, mode)
        await self._run_services([started], campaign.secrets, check_environment=False)

    async def resume(self, budget: str | None = None, launches: int | None = None) -> None:
        more = self._prepare_resume(budget, launches)
        if self.state.result and not more:
            return
        events = more if self.state.result else [CampaignResumed(), *more]
        stopping_now = self.state.stop is not None and self.state.stop.now and not self.state.result
        await self._run_services(events, {}, check_environment=not stopping_now)

    async def stop(self, now: bool) -> None:
        request = StopRequested(now=now)
        if not self.state.result and self._is_running():
            await self._append(request)
            await first(watch(self._log, self._campaign), self._wait_until_not_running())
        if not self.state.result:
            # Resumed first, or the pause would be charged to the budget.
            await self._run_services([CampaignResumed(), request], {}, check_environment=not now)

    def interruption_message(self) -> str:
        if self._is_running():
            return f"campaign {self._campaign} carries on in another process; see: arbor status {self._campaign}"
        message = f"interrupted. Nothing is lost; continue with: arbor resume {self._campaign}"
        if self._campaign in self._log.states and standing_result(self.state):
            return f"{message}\nOr take its earlier result with: arbor stop {self._campaign} --now"
        return message

    async def _run_services(
        self, events: list[Event], secret_values: Mapping[str, str], check_environment: bool
    ) -> None:
        """Appends `events`, then runs the services until the campaign ends or is paused."""
        if self._campaign in self._log.states:
            self._broker.home.refuse_if_events_were_lost(self.state)
        self._broker.warn_unless_syncing()
        lock = self._broker.home.try_lock_campaign(self._campaign)
        if not lock:
            raise BadInput(
                f"campaign {self._campaign} is already running; "
                "see arbor status, add to its budget with arbor steer, or end it with arbor stop"
            )
        with lock:
            if check_environment:
                _check_secrets_are_set(self.state)
            for event in events:
                await self._append(event)
            with services.started(self._broker, self.state, secret_values) as processes:
                supervising = services.supervise(self._broker, processes)
                await first(watch(self._log, self._campaign), supervising, self._fail_if_host_has_changed(self.state))

    async def _fail_if_host_has_changed(self, before: State) -> None:
        """Since the campaign was surveyed, as by an upgrade of the engine. No other host will come to take it."""

        def obstacles() -> list[str]:
            offers = [each.offer for process, each in self.state.profilers.items() if process not in before.profilers]
            return [offer.obstacle for offer in offers if before.survey and offer.obstacle and not offer.gpus]

        await self._log.until(obstacles)
        raise Failed(
            f"this host can no longer serve campaign {self._campaign}: {obstacles()[0]}\n"
            f"Undo that and resume, or end it with: arbor stop {self._campaign} --now"
        )

    def _is_running(self) -> bool:
        return self._broker.home.is_running(self._campaign)

    async def _wait_until_not_running(self) -> None:
        while self._is_running():
            await asyncio.sleep(_POLL_INTERVAL)


class FleetOperator(_Operator):
    """Only appends requests and watches. The fleet's services run the campaign, with or without this command."""

    async def start(self, campaign: Campaign, mode: Mode) -> None:
        source = campaign.spec.serve.source
        packed = {"source": await asyncio.to_thread(_pack_source, source)} if source else {}
        started = await self._start_event(campaign.spec, campaign.inputs | packed, mode)
        self._remember_file(campaign, mode)
        await self._append(started.model_copy(update={"fleet": True, "revoked": self._log.revoked}))
        if self._campaign not in self._log.states:
            raise Failed("the campaign could not start: these credentials are revoked; get new ones with arbor enroll")
        await watch(self._log, self._campaign)

    async def resume(self, budget: str | None = None, launches: int | None = None) -> None:
        for event in self._prepare_resume(budget, launches):
            await self._append(event)
        await self._unpause_and_watch()

    async def stop(self, now: bool) -> None:
        earlier = self.state.stop
        is_new_request = earlier is None or (now and not earlier.now)
        if is_new_request and not self.state.result:
            await self._append(StopRequested(now=now))
        await self._unpause_and_watch()

    async def _unpause_and_watch(self) -> None:
        if self.state.result:
            return
        if self.state.paused:  # only if paused, since a resume takes the time since the last event off the clock
            await self._append(CampaignResumed())
        await watch(self._log, self._campaign)

    def interruption_message(self) -> str:
        campaign = self._campaign
        if campaign not in self._log.states:
            return "interrupted while starting; arbor list shows whether the campaign began"
        return (
            f"detached; campaign {campaign} carries on.\n"
            f"Watch it: arbor resume {campaign}\n"
            f"End it: arbor stop {campaign}"
        )


def _pack_source(source: str) -> bytes:
    try:
        return trees.pack(Path(source))
    except OSError as error:
        raise BadInput(
            f"serve.source: {error.filename} cannot be read ({error.strerror}); fix its permissions, or remove it"
        ) from None


def _check_secrets_are_set(state: State) -> None:
    if missing := services.needed_secrets(state.spec, state.started.rival) - os.environ.keys():
        names = ", ".join(sorted(missing))
        raise BadInput(f"the server's command needs {names}, which Arbor never stores; export {names} and try again")
