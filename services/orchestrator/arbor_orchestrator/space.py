"""The configurations that the actions on offer span, and which of them may be launched."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from arbor_orchestrator.surrogate import Dimension, Levels
from arbor_schemas.actions import Action
from arbor_schemas.settings import Settings, Value, number
from arbor_schemas.state import State


class Space:
    def __init__(self, state: State) -> None:
        self._state = state
        self.original = state.effective({})
        self.actions = [a for a in state.actions if not any(map(state.frozen, self.plain(a.settings)))]
        self._offered: dict[tuple[str, Value], list[Action]] = defaultdict(list)
        for action in self.actions:
            self._offered[action.key, action.value].append(action)
        reviews = ((trial, trial.review.inert) for trial in state.trials if trial.review)
        self._inert = [(key, state.effective(trial.settings)) for trial, inert in reviews for key in inert]
        self._values: dict[str, dict[Value, int]] = defaultdict(dict)  # each value's level, from 1
        for settings in [action.settings for action in self.actions] + [node.settings for node in state.nodes]:
            for key, value in self.plain(settings).items():
                self._values[key].setdefault(value, len(self._values[key]) + 1)

    def plain(self, settings: Settings) -> Settings:
        return self._state.changes(settings)

    def action(self, key: str, value: Value) -> Action | None:
        return next(reversed(self._offered.get((key, value), [])), None)

    def allows(self, settings: Settings) -> bool:
        """Outside every constraint, and with the prerequisites of each action in it."""
        effective = self._state.effective(settings)
        for setting in settings.items():
            variants = self._offered.get(setting)
            if variants and not any(action.needs.items() <= effective.items() for action in variants):
                return False
        idle = any(self._still_inert(key, then, effective) for key, then in self._inert if key in settings)
        return not idle and not self._state.forbids(settings)

    def _still_inert(self, key: str, then: Settings, now: Settings) -> bool:
        """What never took effect is tried again only with a prerequisite that it lacked then."""
        needs = [action.needs.items() for action in self.actions if action.key == key]
        return now[key] == then[key] and not any(need <= now.items() and not need <= then.items() for need in needs)

    def levels(self, configurations: Sequence[Settings]) -> Levels:
        rows = [[values.get(c.get(key, ""), 0) for key, values in self._values.items()] for c in configurations]
        return np.array(rows, dtype=np.intp).reshape(len(rows), len(self._values))

    def dimensions(self) -> list[Dimension]:
        return [self._dimension(key, list(values)) for key, values in self._values.items()]

    def _dimension(self, key: str, values: list[Value]) -> Dimension:
        numbers = [number(value) for value in (self.original.get(key), *values)]
        ordered = sorted({n for n in numbers if n is not None})
        ranks = [math.nan if n is None else ordered.index(n) for n in numbers]
        expected = [math.log1p(action.speedup) if (action := self.action(key, value)) else 0 for value in values]
        return Dimension(np.array(ranks, dtype=float), np.array([0, *expected], dtype=float))
