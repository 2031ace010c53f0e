"""The chance that a configuration crashes, or is refused, learned from those that did."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations

from arbor_orchestrator.space import Space
from arbor_schemas.actions import Action
from arbor_schemas.settings import Settings, Value, number

Setting = tuple[str, Value]

_UNKNOWN = 0.03  # for a setting that no action describes
_PAIR = 0.002  # that two settings, each harmless alone, fail together
_CONVICTION = 8  # outcomes that a prior is worth, within its category
_CERTAIN = 0.999
_INHERITED = 0.8  # of a number's blame, for those further from the user's own


class Risk:
    """A failure is laid on the settings, and pairs of them, that have never been part of a clean launch."""

    def __init__(
        self, space: Space, prior: Callable[[Action], float], clean: Sequence[Settings], failed: Sequence[Settings]
    ) -> None:
        self._space, self._prior = space, prior
        self._clean = [frozenset(space.plain(settings).items()) for settings in clean]
        self._cleared = frozenset().union(*self._clean)
        self._blame: dict[frozenset[Setting], float] = {}
        self._tried = Counter(self._category(setting) for setting in self._cleared)
        self._failed: dict[str, float] = {}
        self._singles: dict[Setting, float] = {}
        for settings in sorted(failed, key=len):
            self._lay(frozenset(space.plain(settings).items()))
        self._singles.clear()  # the blame has changed them
        self._groups = [(group, blame) for group, blame in self._blame.items() if len(group) > 1]

    def of(self, settings: Settings) -> float:
        present = settings.items()
        safe = math.prod(1 - self._single(setting) for setting in present)
        return 1 - safe * math.prod(1 - blame for group, blame in self._groups if group <= present)

    def _lay(self, failure: frozenset[Setting]) -> None:
        """Bayes' rule for a noisy OR: each suspect's chance, given that at least one of them is guilty."""
        groups = [frozenset(group) for size in (1, 2) for group in combinations(sorted(failure, key=str), size)]
        groups = [group for group in groups if not any(group <= clean for clean in self._clean)] or [failure]
        chances = {group: self._blame.get(group) or self._first_chance(group) for group in groups if group}
        any_guilty = 1 - math.prod(1 - chance for chance in chances.values())
        for group, chance in chances.items():
            flaky = any(group <= clean for clean in self._clean)
            self._blame[group] = 0.5 if flaky else min(chance / any_guilty, _CERTAIN)
            if len(group) == 1:
                category = self._category(*group)
                self._failed[category] = self._failed.get(category, 0) + self._blame[group] - chance

    def _first_chance(self, group: frozenset[Setting]) -> float:
        return max(self._single(*group), _PAIR) if len(group) == 1 else _PAIR

    def _single(self, setting: Setting) -> float:
        if setting not in self._singles:
            self._singles[setting] = self._blame.get(frozenset([setting])) or self._untried(setting)
        return self._singles[setting]

    def _untried(self, setting: Setting) -> float:
        if setting in self._cleared:
            return 0
        action, category = self._space.action(*setting), self._category(setting)
        failed = self._failed.get(category, 0)
        prior = self._prior(action) if action else _UNKNOWN
        rate = (prior * _CONVICTION + failed) / (_CONVICTION + self._tried[category] + failed)
        nearer = (blame for group, blame in self._blame.items() if len(group) == 1 and self._beyond(setting, *group))
        return max(rate, _INHERITED * max(nearer, default=0))

    def _beyond(self, setting: Setting, other: Setting) -> bool:
        own, far, near = number(self._space.original.get(setting[0])), number(setting[1]), number(other[1])
        if setting[0] != other[0] or own is None or far is None or near is None:
            return False
        return own < near < far or far < near < own

    def _category(self, setting: Setting) -> str:
        action = self._space.action(*setting)
        return action.category if action else ""
