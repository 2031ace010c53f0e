"""How the user has amended a campaign."""

from typing import TypedDict

from arbor_schemas.settings import Settings
from arbor_schemas.state import State


class SteeringRow(TypedDict):
    at: float  # seconds into the campaign
    seconds: float  # added
    launches: int  # added
    max_kl: float | None
    tries: list[Settings]
    bans: list[str]


def steering_rows(state: State) -> list[SteeringRow]:
    return [
        SteeringRow(
            at=steering.elapsed,
            seconds=steering.event.seconds,
            launches=steering.event.launches,
            max_kl=steering.event.max_kl,
            tries=list(steering.event.tries),
            bans=list(steering.event.bans),
        )
        for steering in state.steerings
    ]
