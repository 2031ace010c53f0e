"""Records a service's model calls in a campaign's log."""

from dataclasses import dataclass

from arbor_eventstore.log import Log
from arbor_schemas.events import ModelCalled, TokensReserved


@dataclass(frozen=True)
class Recorder:
    log: Log
    campaign: str

    async def reserve(self, event: TokensReserved) -> bool:
        state = self.log.states[self.campaign]
        if state.tokens + event.tokens > state.spec.budget.llm_tokens:
            return False
        void_reason = await self.log.append(self.campaign, event)
        return void_reason is None

    async def store(self, transcript: bytes) -> str:
        return await self.log.artifacts.put(transcript)

    async def record(self, event: ModelCalled) -> None:
        await self.log.append(self.campaign, event)
