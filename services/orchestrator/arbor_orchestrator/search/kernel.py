"""How alike two configurations are, and the prior on that.

Each knob gives a distance between its values, and an ordered one gives two: a smooth one, for trends and peaks, and a
rough one, for cliffs and lone good values. Every distance has a weight, which is its relevance (ARD). The weighted sum
goes into a Matern 5/2 kernel, which holds ridges and effects of any number of knobs, and into an additive kernel, which
carries each knob's own effect to configurations far from any launch.
"""

import math
from typing import NamedTuple

import numpy as np

from arbor_orchestrator.search.grid import Floats, Grid, Knob, Levels

_SMOOTH_LENGTH, _ROUGH_LENGTH = 0.6, 0.3  # as shares of a knob's range
_STEP = 0.5  # share of the rough distance that parts even neighbouring values
_UNORDERED = 0.7  # the distance between any two names

# The prior on the logs of the weights. Its lower tail is long, as in a horseshoe prior, since many knobs do nothing.
_RELEVANT_KNOBS = 4  # all the weights together are about this
_ROUGHNESS = -1.0  # of a rough distance, beside a smooth one
_KNOB_DEVIATION, _OWN_DEVIATION, _COMMON_DEVIATION = 1.2, 0.8, 0.55
_TAIL = 2.0  # times the square of a knob's negative standard normal


class Distance(NamedTuple):
    knob: int
    between: Floats  # its levels
    log_weight: float  # the prior's mean


class Kernel:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        share = math.log(_RELEVANT_KNOBS / max(len(grid.knobs), _RELEVANT_KNOBS))
        self._distances = [
            Distance(column, between, share + shift)
            for column, knob in enumerate(grid.knobs)
            for between, shift in _distances(knob)
        ]
        self.prior_mean = np.array([distance.log_weight for distance in self._distances])
        self._knobs = np.array([distance.knob for distance in self._distances], dtype=np.intp)
        self.dimensions = len(grid.knobs) + len(self._distances) + 1

    def shifts(self, standard: Floats) -> Floats:
        """Of the log weights from their prior mean, given a standard normal for each knob, each distance, and all."""
        knobs, own, common = standard[: len(self._grid.knobs)], standard[len(self._grid.knobs) : -1], standard[-1]
        by_knob = _KNOB_DEVIATION * knobs - _TAIL * np.minimum(knobs, 0) ** 2
        shifts: Floats = by_knob[self._knobs] + _OWN_DEVIATION * own + _COMMON_DEVIATION * common
        return shifts

    def chain_rule(self, standard: Floats, by_shift: Floats) -> Floats:
        """Turns a gradient by the shifts into one by their standard normals."""
        knobs = standard[: len(self._grid.knobs)]
        slopes = _KNOB_DEVIATION - 2 * _TAIL * np.minimum(knobs, 0)
        by_knob = slopes * np.bincount(self._knobs, by_shift, len(knobs))
        return np.concatenate([by_knob, _OWN_DEVIATION * by_shift, [_COMMON_DEVIATION * by_shift.sum()]])

    def apart(self, rows: Levels, base: Levels) -> Floats:
        """A row for each distance, and a column for each of `rows`: how far it is from the one row `base`."""
        tables = [between[base[knob], rows[:, knob]] for knob, between, _ in self._distances]
        return np.reshape(tables, (len(tables), len(rows)))

    def pairwise(self, rows: Levels) -> Floats:
        """A row for each distance, and a column for each pair of configurations."""
        tables = [between[np.ix_(rows[:, knob], rows[:, knob])] for knob, between, _ in self._distances]
        return np.reshape(tables, (len(tables), len(rows) ** 2))

    def by_slot(self, weights: Floats, rows: Levels) -> Floats:
        """What each slot adds to the weighted distance from each of these. One-hot rows times it give the whole."""
        table = np.zeros((len(self._grid.slots), len(rows)))
        for weight, (knob, between, _) in zip(weights, self._distances, strict=True):
            start = self._grid.offsets[knob]
            table[start : start + len(between)] += weight * between[:, rows[:, knob]]
        return table


def matern(distance: Floats) -> tuple[Floats, Floats]:
    """Matern 5/2 of a squared distance, and its derivative."""
    radius = np.sqrt(5 * distance)
    decay = np.exp(-radius)
    return (1 + radius + radius**2 / 3) * decay, -5 / 6 * (1 + radius) * decay


def _distances(knob: Knob) -> list[tuple[Floats, float]]:
    differs = 1 - np.eye(len(knob.values))
    if not knob.ordered:
        return [(_UNORDERED * differs, 0)]
    apart = np.abs(knob.positions[:, None] - knob.positions)
    apart = np.where(np.isnan(apart), 1e3 * differs, apart)  # a name, such as auto, is far from every number
    smooth = 1 - np.exp(-0.5 * (apart / _SMOOTH_LENGTH) ** 2)
    rough = _STEP * differs + (1 - _STEP) * (1 - np.exp(-apart / _ROUGH_LENGTH))
    return [(smooth, 0), (rough, _ROUGHNESS)]
