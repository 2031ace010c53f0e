"""The chance that a configuration crashes, or is refused, learned from those that did."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations
from operator import and_

from arbor_orchestrator.space import Space
from arbor_schemas.actions import Action
from arbor_schemas.lessons import Prior
from arbor_schemas.settings import Settings, Value, number

Setting = tuple[str, Value]
Group = frozenset[Setting]  # one setting, or two that fail only together

_UNKNOWN = 0.03  # for a setting that no action describes
_PAIR = 0.002  # that two settings, each harmless alone, fail together
_CONVICTION = 8  # outcomes that a prior is worth, within its category
_GENERAL_CONVICTION = 20  # and over all categories
_CERTAIN = 0.999
_INHERITED = 0.8  # of a number's blame, for those further from the user's own
_ROUNDS = 6


class Risk:
    """A failure is laid on the settings, and pairs of them, that have never been part of a clean launch."""

    def __init__(
        self,
        space: Space,
        prior: Callable[[Action | Prior], float],
        clean: Sequence[Settings],
        failed: Sequence[Settings],
    ) -> None:
        self._space, self._prior = space, prior
        self._clean = defaultdict[Setting, int](int)  # a bit for each clean launch that had it
        for launch, settings in enumerate(clean):
            for setting in space.plain(settings).items():
                self._clean[setting] |= 1 << launch
        self._cleared = frozenset(self._clean)
        self._tried = Counter(self._category(setting) for setting in self._cleared)
        self._failed: dict[str, float] = {}
        self._blame: dict[Group, float] = {}
        self._singles: dict[Setting, float] = {}
        self._lay({frozenset(space.plain(settings).items()) for settings in failed} - {frozenset()})
        self._singles.clear()  # the blame has changed them
        self._groups = [(group, blame) for group, blame in self._blame.items() if len(group) > 1 and blame > 2 * _PAIR]

    def of(self, settings: Settings) -> float:
        present = settings.items()
        safe = math.prod(1 - self._single(setting) for setting in present)
        return 1 - safe * math.prod(1 - blame for group, blame in self._groups if group <= present)

    def _lay(self, failures: set[Group]) -> None:
        suspects = {failure: self._suspects(failure) for failure in sorted(failures, key=_name)}
        before = {group: self._first_chance(group) for groups in suspects.values() for group in groups}
        self._blame = _explain([groups for groups in suspects.values() if groups], before)
        for group in (group for group in before if len(group) == 1):
            category = self._category(*group)
            self._failed[category] = self._failed.get(category, 0) + max(0, self._blame[group] - before[group])
        for failure in failures:  # whatever the cause, there is no use in running it again
            self._blame[failure] = 0.5 if self._has_worked(failure) else _CERTAIN

    def _has_worked(self, group: Group) -> bool:
        return bool(reduce(and_, (self._clean.get(setting, 0) for setting in group)))

    def _suspects(self, failure: Group) -> list[Group]:
        groups = (frozenset(group) for size in (1, 2) for group in combinations(sorted(failure, key=str), size))
        return [group for group in groups if not self._has_worked(group)]

    def _first_chance(self, group: Group) -> float:
        return max(self._single(*group), _PAIR) if len(group) == 1 else _PAIR

    def _single(self, setting: Setting) -> float:
        if setting not in self._singles:
            blame = self._blame.get(frozenset([setting]), 0)
            self._singles[setting] = blame if setting in self._cleared else max(blame, self._untried(setting))
        return self._singles[setting]

    def _untried(self, setting: Setting) -> float:
        action, category = self._space.action(*setting), self._category(setting)
        failed, anywhere = self._failed.get(category, 0), sum(self._failed.values())
        prior = self._prior(action) if action else _UNKNOWN
        if prior <= _UNKNOWN:  # nothing is known against it, so it is as risky as the others have been
            prior = (prior * _GENERAL_CONVICTION + anywhere) / (_GENERAL_CONVICTION + anywhere + self._tried.total())
        rate = (prior * _CONVICTION + failed) / (_CONVICTION + self._tried[category] + failed)
        nearer = (blame for group, blame in self._blame.items() if len(group) == 1 and self._beyond(setting, *group))
        remembered = self._prior(known) if (known := self._space.priors.get(setting)) else 0
        return max(rate, _INHERITED * max(nearer, default=0), remembered)

    def _beyond(self, setting: Setting, other: Setting) -> bool:
        if setting[0] != other[0]:
            return False
        own, far, near = number(self._space.original.get(setting[0])), number(setting[1]), number(other[1])
        return own is not None and far is not None and near is not None and (own < near < far or far < near < own)

    def _category(self, setting: Setting) -> str:
        action = self._space.action(*setting)
        return action.category if action else ""


def _explain(failures: list[list[Group]], before: dict[Group, float]) -> dict[Group, float]:
    """Each suspect's chance, given that every failure has a guilty one: belief propagation over noisy ORs."""
    odds = {group: math.log(chance / (1 - chance)) for group, chance in before.items()}  # in logs: they get huge
    said = [dict.fromkeys(groups, 0.0) for groups in failures]  # what each failure adds to a suspect's
    for shares in said * _ROUNDS:
        innocent = {group: -_softplus(odds[group] - share) for group, share in shares.items()}
        nobody = sum(innocent.values())
        for group, share in shares.items():
            shares[group] = -math.log(max(-math.expm1(nobody - innocent[group]), 1e-5))
            odds[group] += shares[group] - share
    return {group: min(math.exp(-_softplus(-value)), _CERTAIN) for group, value in odds.items()}


def _softplus(value: float) -> float:
    return max(value, 0) + math.log1p(math.exp(-abs(value)))


def _name(group: Group) -> str:
    return str(sorted(map(str, group)))
