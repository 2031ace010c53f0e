"""The Orchestrator as a service."""

import asyncio

from arbor_eventstore.log import Log
from arbor_eventstore.service import vote
from arbor_orchestrator.decide import decide


async def run(log: Log) -> None:
    # In a thread, so that the service still answers for its seat while it thinks.
    await vote(log, lambda state, now: asyncio.to_thread(decide, state, now))
