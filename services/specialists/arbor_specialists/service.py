"""The playbook specialist as a service."""

from arbor_eventstore.log import Log
from arbor_eventstore.service import claim, say, serve
from arbor_schemas.rules.work import unfinished
from arbor_specialists.decide import build, offers


async def run(log: Log) -> None:
    async def step(campaign: str) -> None:
        await say(log, campaign, offers(log.states[campaign]))
        for work in unfinished(log.states[campaign], "specialist"):
            if await claim(log, campaign, work):
                await say(log, campaign, [build(log.states[campaign], work)])

    await serve(log, step)
