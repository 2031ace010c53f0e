"""Puts a member's model calls on a campaign's record."""

from dataclasses import dataclass

from arbor_eventstore.log import Log
from arbor_schemas.events import ModelCalled, TokensReserved


@dataclass(frozen=True)
class Recorder:
    log: Log
    campaign: str

    async def reserve(self, event: TokensReserved) -> bool:
        state = self.log.states[self.campaign]
        affordable = state.tokens + event.tokens <= state.spec.budget.llm_tokens
        return affordable and await self.log.append(self.campaign, event) is None

    async def store(self, transcript: bytes) -> str:
        return await self.log.artifacts.put(transcript)

    async def record(self, event: ModelCalled) -> None:
        await self.log.append(self.campaign, event)
