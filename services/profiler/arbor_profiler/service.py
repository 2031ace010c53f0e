"""The profiler as a service: it offers its devices to each campaign that it can serve, and takes work for them."""

import asyncio
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import structlog

from arbor_common.app import ServiceApp, Settings
from arbor_common.campaigns import follow_campaigns, publish, run_until
from arbor_common.claims import claim, claim_and_run
from arbor_eventstore.log import Log
from arbor_profiler import cleanup, dispatch, jobs, offers, repeats, reservation
from arbor_profiler.command import near_misses
from arbor_profiler.host import occupancy, open_files
from arbor_profiler.source import work as source
from arbor_profiler.source.workbench import Bench, announce
from arbor_schemas.events import DevicesOffered, Event, HostSurveyed
from arbor_schemas.state import State

_HEAD_START = 0.5  # seconds for the preferred profiler to take a trial; it may be busy with another campaign

logger = structlog.get_logger()


def create_app(settings: Settings, folder: Path, workbench_address: str | None = None) -> ServiceApp:
    """`folder` holds prepared files and builds."""
    app = ServiceApp(settings, lambda _: profiler.run())
    profiler = Profiler(app.log, folder, workbench_address)
    announce(app.peer_broker, app.log, lambda: profiler.workbench)
    return app


class Profiler:
    def __init__(self, log: Log, folder: Path, workbench_address: str | None) -> None:
        self.workbench: Bench | None = None  # opened for the first campaign that takes patches
        self._log = log
        self._folder = folder
        self._workbench_address = workbench_address
        self._process = log.author.process
        self._resources = AsyncExitStack()
        self._tasks = asyncio.TaskGroup()
        self._surveys: dict[str, HostSurveyed] = {}  # by campaign
        self._next_look: dict[str, float] = {}  # at the GPUs, by campaign
        self._in_progress: set[tuple[str, str]] = set()  # campaign and work
        self._device_queues = defaultdict[dispatch.DeviceGroup, asyncio.Lock](asyncio.Lock)
        self._opening_workbench = asyncio.Lock()

    async def run(self) -> None:
        open_files.raise_limit()
        async with self._resources, self._tasks:
            self._resources.callback(self._clean_up_on_exit)
            await follow_campaigns(self._log, self._step, self._on_end)

    async def _step(self, campaign: str) -> None:
        if self._process not in self._log.states[campaign].profilers:
            await self._join(campaign)
        await self._revise_offer(campaign)
        state = self._log.states[campaign]
        if state.patchable and state.started.mode == "tune" and state.has_devices(self._process):
            workbench = await self._open_workbench()
            workbench.tidy()
        for work in dispatch.claimable_work(self._log.states[campaign], self._process):
            if (campaign, work) not in self._in_progress:
                self._in_progress.add((campaign, work))
                self._tasks.create_task(self._do(campaign, work))

    async def _open_workbench(self) -> Bench:
        async with self._opening_workbench:
            if self.workbench is None:
                launch = partial(jobs.rehearse, self._log.artifacts, self._folder)
                serving = source.serve_workbench(self._log, self._folder, self._workbench_address, launch)
                self.workbench = await self._resources.enter_async_context(serving)
            return self.workbench

    async def _on_end(self, state: State) -> None:
        self._surveys.pop(state.id, None)
        self._next_look.pop(state.id, None)
        if self.workbench:
            self.workbench.tidy()
        await asyncio.to_thread(cleanup.remove_campaign_files, state, self._folder)

    def _clean_up_on_exit(self) -> None:
        """A home's services are stopped the moment that their campaign ends, which can be before `_on_end`."""
        for state in self._log.states.values():
            if state.result:
                cleanup.remove_campaign_files(state, self._folder)

    async def _join(self, campaign: str) -> None:
        """The first survey that succeeds is the campaign's; in an embedded home there is no other host to wait for."""
        log = self._log
        if campaign not in self._surveys:
            survey = partial(jobs.survey, log.artifacts, log.states[campaign], self._folder)
            self._surveys[campaign] = await repeats.despite_stalls(survey)
        own = self._surveys[campaign]
        state = log.states[campaign]
        worth_publishing = own.survey is not None or not state.started.fleet
        if not state.surveyed and worth_publishing and await claim(log, campaign, "survey"):
            near_miss = own.survey and near_misses.first_near_miss(state.spec, own.survey)
            await publish(log, campaign, [HostSurveyed(error=f"goal.frozen: {near_miss}") if near_miss else own])
        state = log.states[campaign]
        if own.survey is None:
            await publish(log, campaign, [DevicesOffered(obstacle=own.error[:1000])])
        elif state.survey:
            await publish(log, campaign, [await asyncio.to_thread(offers.offer, state, own.survey)])

    async def _revise_offer(self, campaign: str) -> None:
        state = self._log.states[campaign]
        profiler = state.profilers.get(self._process)
        if not profiler or not profiler.offer.gpus or time.monotonic() < self._next_look.get(campaign, 0):
            return
        self._next_look[campaign] = time.monotonic() + occupancy.POLL_INTERVAL
        if revised := await asyncio.to_thread(offers.revised_offer, state, profiler.offer):
            await publish(self._log, campaign, [revised])

    async def _do(self, campaign: str, work: str) -> None:
        log = self._log
        try:
            if work.startswith("trial/"):
                await self._run_trial(log.states[campaign], work)
            else:
                await claim_and_run(log, campaign, work, partial(self._gate, work))
            if state := log.states.get(campaign):
                await asyncio.to_thread(cleanup.remove_unused_builds, state, self._folder)
        except OSError:
            logger.exception("work failed", work=work)
        finally:
            self._in_progress.discard((campaign, work))

    async def _gate(self, work: str, state: State) -> Event:
        return await repeats.despite_stalls(partial(jobs.run_gates, self._log.artifacts, state, work, self._folder))

    async def _run_trial(self, state: State, work: str) -> None:
        """The devices come before the claim, so that waiting for them costs neither a launch nor the trial's time."""
        log = self._log
        trial = state.trials[dispatch.work_id(work)]
        structlog.contextvars.bind_contextvars(node=trial.order.node, trial=trial.id)
        offer = state.profilers[self._process].offer
        host = tuple(gpu.device for gpu in offer.gpus) or offer.devices

        def groups() -> list[dispatch.DeviceGroup]:
            current = log.states.get(state.id)
            if current is None or not current.has_devices(self._process):
                return []
            pool = current.profilers[self._process].offer.devices
            return dispatch.device_groups(current, current.trials[trial.id], pool)

        def is_no_longer_ours() -> bool:
            current = log.states.get(state.id)
            return current is None or work not in dispatch.claimable_work(current, self._process)

        async def lock_devices() -> tuple[dispatch.DeviceGroup, tuple[int, ...]]:
            if dispatch.preferred_profiler(state, trial) != self._process:
                await asyncio.sleep(_HEAD_START)
            async with self._device_queues[host]:  # in turn, or narrow trials would starve a wide one
                return await stack.enter_async_context(reservation.hold(state, groups))

        async def measure(current: State) -> Event:
            launch = partial(jobs.measure, log.artifacts, current, work, self._folder, descriptors)
            return await repeats.launch_despite_stalls(log, state.id, work, launch)

        async with AsyncExitStack() as stack:
            locked = await run_until(lock_devices(), log.until(is_no_longer_ours))
            if locked and not is_no_longer_ours():
                devices, descriptors = locked
                await claim_and_run(log, state.id, work, measure, devices)
