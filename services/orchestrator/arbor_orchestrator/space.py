"""The configurations that the actions on offer span, and which of them may be launched."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from arbor_orchestrator import outside
from arbor_orchestrator.surrogate import Dimension, Levels
from arbor_schemas.actions import Action
from arbor_schemas.settings import Settings, Value, number
from arbor_schemas.state import State

_ACTIVE = 0.45  # the chance that a knob does anything
_SETTLED = 0.8  # by how much fully trusted knowledge lowers that
_SPAN = 4  # steps from end to end of an ordered knob, at least: a few values lie far apart
_UNKNOWN_SHARE = 0.5


class Space:
    def __init__(self, state: State) -> None:
        self._state = state
        self._profile = state.profile(state.baseline)
        self.priors = {(prior.key, prior.value): prior for prior in state.recalled.priors} if state.recalled else {}
        self.original = state.effective({})
        offered = [*state.actions, *outside.proposed(state), *self._remembered(state.actions)]
        self.actions = [a for a in offered if not any(map(state.frozen, self.plain(a.settings)))]
        self._offered: dict[tuple[str, Value], list[Action]] = defaultdict(list)
        for action in self.actions:
            self._offered[action.key, action.value].append(action)
        reviews = ((trial, trial.review.inert) for trial in state.trials if trial.review)
        self._inert = [(key, state.effective(trial.settings)) for trial, inert in reviews for key in inert]
        self._values: dict[str, dict[Value, int]] = defaultdict(dict)  # each value's level, from 1
        for settings in [action.settings for action in self.actions] + [node.settings for node in state.nodes]:
            for key, value in self.plain(settings).items():
                self._values[key].setdefault(value, len(self._values[key]) + 1)

    def _remembered(self, offered: list[Action]) -> Iterator[Action]:
        """Sizes that paid elsewhere, between those on offer here. Knowledge brings in no other setting."""
        for (key, value), prior in self.priors.items():
            own = [action for action in offered if action.key == key and action.domain != "communication"]
            sizes = [n for n in map(number, (self.original.get(key), *(a.value for a in own))) if n is not None]
            size = number(value)
            if own and sizes and size and prior.gain > 0 and size not in sizes and min(sizes) < size < max(sizes):
                yield own[-1].model_copy(update={"value": value, "why": prior.lesson})

    def is_open(self, action: Action) -> bool:
        """Whether its target takes enough of the time for it to be worth a launch."""
        return (share := self._share(action)) is None or share >= action.opens_at

    def _share(self, action: Action) -> float | None:
        return self._profile.share(action.target) if self._profile and action.target else None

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

    def dimensions(self, priors: bool) -> tuple[Dimension, ...]:
        return tuple(self._dimension(key, list(values), priors) for key, values in self._values.items())

    def _dimension(self, key: str, values: list[Value], priors: bool) -> Dimension:
        numbers = [number(value) for value in (self.original.get(key), *values)]
        ordered = sorted({n for n in numbers if n is not None})
        step = max(1, _SPAN / max(1, len(ordered) - 1))
        ranks = tuple(None if n is None else step * ordered.index(n) for n in numbers)
        expected = [self._expected(key, value) if priors else 0 for value in values]
        known = fmean(prior.trust if (prior := self.priors.get((key, value))) else 0 for value in values)
        return Dimension(ranks, (0, *expected), _ACTIVE * (1 - _SETTLED * known))

    def _expected(self, key: str, value: Value) -> float:
        """In logs: the action's speed-up on its target's share of the time, and what similar campaigns measured."""
        action, prior, own = self.action(key, value), self.priors.get((key, value)), 0.0
        if action:
            share = self._share(action)
            share = share if share is not None else _UNKNOWN_SHARE if action.target else 1
            own = math.log1p(share * action.speedup)
        return own + prior.trust * (prior.gain - own) if prior else own
