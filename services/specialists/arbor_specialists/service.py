"""Specialists as a service: the playbooks and Claude, or one of the user's own."""

import asyncio

from arbor_common.claude.client import available
from arbor_common.service import claim, publish, serve
from arbor_eventstore.log import Log
from arbor_schemas.events import SpecialistAnnounced
from arbor_schemas.protocol.rules.work import unfinished
from arbor_specialists import claude
from arbor_specialists.decide import build, offers
from arbor_specialists.tasks import Desk, Worker


async def run(log: Log) -> None:
    async def step(campaign: str) -> None:
        await publish(log, campaign, offers(state := log.states[campaign]))
        for work in unfinished(state, "specialist"):
            if work.startswith("node/") and await claim(log, campaign, work):
                await publish(log, campaign, [build(log.states[campaign], work)])
        if available(state, state.spec.models.specialist):
            await desk.step(campaign)

    async with asyncio.TaskGroup() as group:
        desk = Desk(log, claude.ANNOUNCEMENT, claude.worker, group)
        await serve(log, step)


async def run_own(log: Log, announcement: SpecialistAnnounced, worker: Worker) -> None:
    async with asyncio.TaskGroup() as group:
        await serve(log, Desk(log, announcement, worker, group).step)
