"""The profiler as a service: it offers its devices to each campaign that it can serve, and takes work for them."""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import structlog

from arbor_common.service import claim, publish, run_until, serve, work
from arbor_eventstore.log import Log
from arbor_profiler import cleanup, dispatch, jobs, offers
from arbor_profiler.host import locks
from arbor_profiler.source import work as source
from arbor_profiler.source.workbench import Bench
from arbor_schemas.events import DevicesOffered, HostSurveyed
from arbor_schemas.state import State

_COURTESY = 0.5  # seconds for the first choice to take a trial; it may be busy with another campaign

logger = structlog.get_logger()


async def run(log: Log, folder: Path, address: str | None = None) -> None:
    """Serve until cancelled. `folder` holds prepared files; `address` is where specialists reach the workbench."""
    async with AsyncExitStack() as stack, asyncio.TaskGroup() as group:
        profiler = Profiler(log, folder, address, stack, group)
        stack.callback(profiler.leave)
        await serve(log, profiler.step, profiler.ended)


class Profiler:
    def __init__(
        self, log: Log, folder: Path, address: str | None, stack: AsyncExitStack, group: asyncio.TaskGroup
    ) -> None:
        self._log, self._folder, self._address, self._stack, self._group = log, folder, address, stack, group
        self._process = log.author.process
        self._surveys: dict[str, HostSurveyed] = {}
        self._taken: set[tuple[str, str]] = set()
        self._queues = defaultdict[dispatch.Group, asyncio.Lock](asyncio.Lock)
        self._bench: Bench | None = None  # opened for the first campaign that takes patches
        self._opening = asyncio.Lock()

    async def step(self, campaign: str) -> None:
        if self._process not in self._log.states[campaign].profilers:
            await self._join(campaign)
        if (state := self._log.states[campaign]).patchable and state.serves(self._process):
            async with self._opening:
                bench = source.bench(self._log, self._folder, self._address)
                self._bench = self._bench or await self._stack.enter_async_context(bench)
            self._bench.tidy()
        for name in dispatch.owed(self._log.states[campaign], self._process):
            if (campaign, name) not in self._taken:
                self._taken.add((campaign, name))
                self._group.create_task(self._take(campaign, name))

    async def ended(self, state: State) -> None:
        self._surveys.pop(state.id, None)
        if self._bench:
            self._bench.tidy()
        await asyncio.to_thread(cleanup.ended, state, self._folder)

    def leave(self) -> None:
        """An embedded group is dismissed the moment that its campaign ends."""
        for state in self._log.states.values():
            if state.result:
                cleanup.ended(state, self._folder)

    async def _join(self, campaign: str) -> None:
        """The first survey that succeeds is the campaign's; in an embedded home there is no other host to wait for."""
        log = self._log
        if campaign not in self._surveys:
            self._surveys[campaign] = await jobs.survey(log.artifacts, log.states[campaign], self._folder)
        own, state = self._surveys[campaign], log.states[campaign]
        if not state.surveyed and (own.survey or not state.started.fleet) and await claim(log, campaign, "survey"):
            await publish(log, campaign, [own])
        if own.survey is None:
            await publish(log, campaign, [DevicesOffered(obstacle=own.error[:1000])])
        elif (state := log.states[campaign]).survey:
            await publish(log, campaign, [offers.offer(state, own.survey)])

    async def _take(self, campaign: str, name: str) -> None:
        log = self._log
        try:
            if name.startswith("trial/"):
                await self._trial(log.states[campaign], name)
            else:
                await work(log, campaign, name, lambda state: jobs.gate(log.artifacts, state, name, self._folder))
            if state := log.states.get(campaign):
                await asyncio.to_thread(cleanup.trim, state, self._folder)
        except OSError:
            logger.exception("work failed", work=name)
        finally:
            self._taken.discard((campaign, name))

    async def _trial(self, state: State, name: str) -> None:
        """The devices come before the claim, so that waiting for them costs neither a launch nor the trial's time."""
        log, trial = self._log, state.trials[dispatch.number(name)]
        structlog.contextvars.bind_contextvars(node=trial.order.node, trial=trial.id)
        pool = state.profilers[self._process].offer.devices

        def gone() -> bool:
            now = log.states.get(state.id)
            return now is None or name not in dispatch.owed(now, self._process)

        async def secure() -> tuple[dispatch.Group, tuple[int, ...]]:
            if dispatch.first_choice(state, trial) != self._process:
                await asyncio.sleep(_COURTESY)
            async with self._queues[pool]:  # in turn, or narrow trials would keep a wide one waiting for ever
                devices = await locks.first_free(dispatch.groups(state, trial, pool))
                return devices, await stack.enter_async_context(locks.hold(devices))

        async with AsyncExitStack() as stack:
            if (secured := await run_until(secure(), log.until(gone))) and not gone():
                devices, held = secured
                await work(
                    log, state.id, name, lambda s: jobs.measure(log.artifacts, s, name, self._folder, held), devices
                )
