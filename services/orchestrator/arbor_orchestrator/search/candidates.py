"""Looks through the whole space for the configurations with the highest h: random ones first, then a local search."""

import math
from collections.abc import Callable

import numpy as np

from arbor_orchestrator.search.belief import Belief
from arbor_orchestrator.search.grid import Floats, Levels, Mask

_RANDOM = 400
_PARENT_ODDS = 0.4  # that a random one is bred from the best launch, and likewise from each next best
_CLIMBS = 5
_STARTS = 2  # of each climb
_NEIGHBOURS = 150  # of each start, at most
_JOINED = 12  # of the best steps, that are also tried together
_WALKS, _WALKERS = 3, 100  # rounds of the random walk away from the best, and the steps tried in each


class Candidates:
    """Only those that may be launched and have not been."""

    def __init__(self, belief: Belief, choices: Mask, value: Callable[[Levels], Floats]) -> None:
        self._belief, self._grid, self._value = belief, belief.grid, value
        self._choices = np.flatnonzero(choices)
        self._random = np.random.default_rng([abs(belief.state.started.seed), len(belief.state.nodes)])
        self._seen = {row.tobytes() for row in self._grid.levels(belief.history.launched)}
        self._rows = self._grid.levels([])
        self._values = np.zeros(0)

    def best(self, count: int) -> Levels:
        return self._rows[np.argsort(-self._values, kind="stable")[:count]]

    def add(self, rows: Levels) -> tuple[Levels, Floats]:
        """Returns those that were new, and their values."""
        rows = self._belief.space.completed(rows)
        allowed = {row.tobytes(): row for row in rows[self._belief.space.allows(rows)]}
        unseen = [row for key, row in allowed.items() if key not in self._seen]
        self._seen.update(allowed)
        rows = np.array(unseen, dtype=np.intp).reshape(len(unseen), len(self._grid.knobs))
        values = self._value(rows)
        self._rows, self._values = np.vstack([self._rows, rows]), np.concatenate([self._values, values])
        return rows, values

    def add_neighbours(self, row: Levels, most: int | None = None) -> tuple[Levels, Floats]:
        slots = self._choices if most is None else self._random.permutation(self._choices)[:most]
        return self.add(self._grid.neighbours(row, slots))

    def explore(self, parents: Levels) -> None:
        """`parents` are launches, the best first."""
        ranks = np.minimum(self._random.geometric(_PARENT_ODDS, _RANDOM), len(parents)) - 1
        self.add(self._mutants(parents[ranks]))
        self.add_neighbours(parents[0])
        for _ in range(_CLIMBS):
            before = self._values.max(initial=0)
            for start in self.best(_STARTS):
                self._climb(start)
            if self._values.max(initial=0) <= before:
                break

    def varied(self, tolerance: float) -> Levels:
        """One that is far from the best, and lacks at most this share of its value.

        So the knobs that seem not to matter keep being tried, at little cost. Some matter only in company.
        """
        best = farthest = self.best(1)[0]
        least = (1 - tolerance) * self._values.max()
        for _ in range(_WALKS):
            rows, values = self.add(self._mutants(np.tile(farthest, (_WALKERS, 1))))
            options = np.vstack([farthest, rows[values >= least]])
            farthest = options[np.count_nonzero(options != best, axis=1).argmax()]
        return np.array([farthest])

    def _mutants(self, rows: Levels) -> Levels:
        """With anything from one knob to all of them drawn anew."""
        grid, knobs = self._grid, len(self._grid.knobs)
        counts = np.bincount(grid.owners[self._choices], minlength=knobs)
        picks = np.cumsum(counts) - counts + self._random.integers(0, counts, rows.shape)
        drawn = grid.slot_levels[self._choices[picks]]
        skew = max(1, math.log10(knobs) ** 2)  # among many knobs, mostly a few
        rates = self._random.random((len(rows), 1)) ** skew
        return np.where(self._random.random(rows.shape) < rates, drawn, rows)

    def _climb(self, start: Levels) -> None:
        rows, values = self.add_neighbours(start, _NEIGHBOURS)
        joined = [start]
        for step in rows[np.argsort(-values, kind="stable")[:_JOINED]]:
            joined.append(np.where((step != start) & (joined[-1] == start), step, joined[-1]))
        self.add(np.array(joined))
