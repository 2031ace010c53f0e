"""The steps from one configuration to the next."""

from typing import NamedTuple

from arbor_orchestrator.space import Space
from arbor_schemas.actions import Action
from arbor_schemas.settings import Settings, describe


class Move(NamedTuple):
    key: str
    action: Action | None  # None undoes the setting

    @property
    def name(self) -> str:
        return self.action.name if self.action else describe({self.key: None})

    def on(self, settings: Settings) -> Settings:
        if self.action:
            return {**settings, **self.action.settings}
        return {key: value for key, value in settings.items() if key != self.key}


def moves(space: Space, settings: Settings) -> list[Move]:
    return [Move(a.key, a) for a in space.actions if space.is_open(a)] + [Move(key, None) for key in settings]


def neighbours(space: Space, settings: Settings) -> list[tuple[Move, Settings]]:
    """Where each move leads, if that may be launched."""
    reached = ((move, space.plain(move.on(settings))) for move in moves(space, settings))
    return [(move, new) for move, new in reached if new != settings and space.allows(new)]
