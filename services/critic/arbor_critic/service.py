"""The Critic as a service."""

from arbor_critic.decide import decide
from arbor_eventstore.log import Log
from arbor_eventstore.service import vote
from arbor_schemas.events import Event
from arbor_schemas.state import State


async def run(log: Log) -> None:
    async def owed(state: State, _: float) -> list[Event]:
        return decide(state)

    await vote(log, owed)
