"""The chance that a configuration fails, learned from those that did.

A failure has a cause, which is one condition or two, such as `--batch >= 64` and `--graphs = on`. A cause that held in
a clean launch is ruled out. The others share the blame, by belief propagation over noisy ORs.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from arbor_orchestrator.search.grid import ORIGINAL, Floats, Grid, Knob, Levels

_PAIRS = 0.08  # causes of two conditions that are expected for each knob
_BOUND = 0.02  # chance that an ordered knob fails above some value, and likewise under one
_MOST_BOUNDS = 16  # of each kind, on one knob
_STRAY = 0.001  # that a launch fails for no such cause
_CONVICTION = 2  # causes that a category's prior is worth
_CERTAIN = 0.999
_ROUNDS = 3


class Conditions(NamedTuple):
    """First each slot's own, `knob = value`; then the bounds of the ordered knobs."""

    slots: Floats  # 1 where a slot (a row) meets a condition (a column)
    pair_chances: Floats  # upper triangle
    bound_chances: Floats


class Outcomes(NamedTuple):
    clean: Levels
    failed: Levels


class Risk:
    def __init__(self, grid: Grid, chances: Floats) -> None:
        """`chances` of each cause: of one condition on the diagonal, and of two above it."""
        self._grid, self._chances = grid, chances
        self._conditions = _conditions(grid).slots
        self._hazards = -np.log1p(-np.minimum(chances, _CERTAIN))

    @classmethod
    def prior(cls, grid: Grid, values: Floats) -> "Risk":
        """`values` has the chance that each slot fails by itself."""
        conditions = _conditions(grid)
        singles = np.concatenate([values * (grid.slot_levels != ORIGINAL), conditions.bound_chances])
        return cls(grid, conditions.pair_chances + np.diag(singles))

    def of(self, rows: Levels) -> Floats:
        met = self._met(rows)
        risk: Floats = -np.expm1(-((met @ self._hazards) * met).sum(axis=1))
        return risk

    def alone(self) -> Floats:
        """For each slot, the chance that it fails whatever the other knobs are."""
        risk: Floats = -np.expm1(-self._conditions @ self._hazards.diagonal())
        return risk

    def blended(self, other: "Risk", share: float) -> "Risk":
        return Risk(self._grid, (1 - share) * self._chances + share * other._chances)

    def given(self, outcomes: Outcomes, categories: Levels | None = None) -> "Risk":
        """With `categories`, one for each slot, a value's outcome also counts towards the others of its category."""
        clean = self._met(outcomes.clean)
        chances = np.where(clean.T @ clean > 0, 0, self._chances)
        failed = self._met(outcomes.failed)
        first, second = np.nonzero(chances * (failed.T @ failed))
        chances[first, second] = _blame(chances[first, second], failed[:, first] * failed[:, second])
        if categories is not None:
            slots = np.arange(len(categories))
            seen = np.vstack([clean, failed])[:, slots].any(axis=0)
            before, after = self._chances[slots, slots], chances[slots, slots]
            found = np.bincount(categories, after * seen)
            foreseen = np.bincount(categories, before * seen)
            rates = (_CONVICTION + found) / (_CONVICTION + foreseen)  # a gamma-Poisson update
            chances[slots, slots] = np.where(seen, after, np.minimum(after * rates[categories], _CERTAIN))
        return Risk(self._grid, chances)

    def _met(self, rows: Levels) -> Floats:
        return self._grid.one_hot(rows) @ self._conditions


def _blame(chances: Floats, suspects: Floats) -> Floats:
    """Each cause's chance, given that every failure (a row of `suspects`) has one."""
    odds = np.log(chances) - np.log1p(-np.minimum(chances, _CERTAIN))
    causes = [np.flatnonzero(row) for row in suspects]
    messages = [np.zeros(len(own)) for own in causes]  # what each failure adds to its suspects' log odds
    for _ in range(_ROUNDS):
        for own, message in zip(causes, messages, strict=True):
            without = odds[own] - message
            innocence = -np.logaddexp(0, without)
            others_innocent = np.minimum(innocence.sum() - innocence, 0) - _STRAY
            message[:] = -np.log(-np.expm1(others_innocent))
            odds[own] = without + message
    blame: Floats = expit(odds)
    return blame


@lru_cache(maxsize=4)
def _conditions(grid: Grid) -> Conditions:
    columns, owners = list(np.eye(len(grid.slots))), list(grid.owners)
    shares = [1 / len(knob.values) / (2 if knob.ordered else 1) for knob in grid.knobs for _ in knob.values]
    for number, knob in enumerate(grid.knobs):
        for meets, share in _bounds(knob):
            column = np.zeros(len(grid.slots))
            column[grid.owners == number] = meets
            columns.append(column)
            owners.append(number)
            shares.append(share)
    different_knobs = np.not_equal.outer(owners, owners)
    pairs = np.triu(np.outer(shares, shares) * different_knobs) * _PAIRS / max(1, len(grid.knobs))
    slots = np.reshape(columns, (len(columns), len(grid.slots))).T
    return Conditions(slots, pairs, _BOUND * np.array(shares[len(grid.slots) :]))


def _bounds(knob: Knob) -> list[tuple[Floats, float]]:
    """The levels that meet each, and its share of the knob's risk."""
    if not knob.ordered:
        return []
    steps = np.unique(knob.positions[~np.isnan(knob.positions)])
    steps = steps[:: math.ceil(len(steps) / _MOST_BOUNDS)]
    share = 1 / max(1, len(steps) - 1)
    at_least = [(knob.positions >= step, share) for step in steps[1:]]
    at_most = [(knob.positions <= step, share) for step in steps[:-1]]
    return at_least + at_most
