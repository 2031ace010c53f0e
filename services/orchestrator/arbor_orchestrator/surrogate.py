"""A Gaussian process over configurations, which turns noisy launches into each knob's effect.

The log score is a sum of one effect a knob and one for each pair of knobs, all zero at the user's own values.
Most knobs and nearly all pairs do nothing, so each has its own variance, learned from the launches. That is what lets
one launch screen several knobs at once.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Levels = NDArray[np.intp]  # a row for each configuration, a column for each knob; 0 is the user's own value

_SCALES = np.array([0.003, 0.05, 0.15, 0.5])  # of a knob's effect, in logs
_ACTIVE_ODDS = np.array([0.4, 0.53, 0.07])  # of the last three, for a knob that does something
_NOISES = np.array([0.005, 0.01, 0.02, 0.03, 0.045, 0.065, 0.09, 0.13, 0.19, 0.28])  # of one launch
_NOISE_ODDS = np.exp(-0.5 * np.log(_NOISES / 0.04) ** 2)
_SPREADS, _SPREAD_ODDS = np.array([0.005, 0.03, 0.1]), np.array([0.6, 0.3, 0.1])  # between devices of one kind
_PAIR_SCALE = 0.12  # of the effect of a pair that has one
_PAIR_CHANCE = 0.01  # that two idle knobs pay together,
_ACTIVE_PAIR_CHANCE = 0.1  # and that two active ones interact
_REACH = 1.5  # steps of an ordered knob over which its effect is alike
_DOUBT = 0.7  # deviation of a prior speed-up, as a share of it
_DRIFT = 0.15  # variance of the host's slow drift, as a share of the noise's,
_DRIFT_LAUNCHES = 20  # and how long it lasts
_SWEEPS = 2


@dataclass(frozen=True)
class Dimension:
    """One knob. The tuples have an entry for each of its levels."""

    ranks: tuple[float | None, ...]  # place in the knob's order, if it has one
    expected: tuple[float, ...]  # prior log gain
    active: float  # prior chance that it does anything else

    def kinship(self) -> Floats:
        ranks = np.array(self.ranks, dtype=float)
        apart = np.nan_to_num(np.abs(ranks[:, None] - ranks[None, :]), nan=np.inf)
        alike = 0.95 * np.exp(-0.5 * (apart / _REACH) ** 2)
        np.fill_diagonal(alike, 1)
        anchored: Floats = (alike - alike[:1] - alike[:, :1] + 1) / 2
        return anchored


class Surrogate:
    def __init__(self, dimensions: Sequence[Dimension], levels: Levels, logs: Floats, hosts: Levels) -> None:
        """`hosts` numbers the devices that each launch ran on."""
        width = max((len(d.ranks) for d in dimensions), default=1)
        self._kinship = np.zeros((len(dimensions), width, width))
        self._expected = np.zeros((len(dimensions), width))
        for knob, dimension in enumerate(dimensions):
            size = len(dimension.ranks)
            self._kinship[knob, :size, :size] = dimension.kinship()
            self._expected[knob, :size] = dimension.expected
        self._knobs, self._levels = np.arange(len(dimensions)), levels
        self._active = np.array([d.active for d in dimensions])
        self._odds = np.column_stack([1 - self._active, np.outer(self._active, _ACTIVE_ODDS)])
        self._singles = self._odds @ _SCALES**2  # variances
        self._pairs = self._pair_chances() * _PAIR_SCALE**2
        self.noise = _repeatability(np.column_stack([levels, hosts]), logs)
        residuals = logs - self._prior(levels).sum(axis=0)
        residuals -= residuals[0]
        covariance = self._learn(residuals, hosts)
        self.likelihood = float(_likelihoods(covariance[None], residuals)[0])
        self._inverse = np.linalg.inv(covariance)
        self._weights = self._inverse @ residuals

    def awaiting(self, levels: Levels) -> "Surrogate":
        """As if these launches had read just as expected, so that the next one asks something else."""
        across = self._between(levels, self._levels) + 1
        own = self._between(levels, levels) + 1 + self.noise**2 * np.eye(len(levels))
        later = copy(self)
        later._levels, later._weights = np.concatenate([self._levels, levels]), np.pad(self._weights, (0, len(levels)))
        later._inverse = np.linalg.inv(np.block([[np.linalg.inv(self._inverse), across.T], [across, own]]))
        return later

    def gain(self, levels: Levels, over: Levels) -> tuple[Floats, Floats]:
        """Mean and variance of each row's log gain over the one row of `over`."""
        both = np.concatenate([over, levels])
        own, seen = self._covariance(both, both), self._between(both, self._levels)
        prior, seen = self._prior(both).sum(axis=0), seen[1:] - seen[0]
        mean = prior[1:] - prior[0] + seen @ self._weights
        variance = own[1:] - 2 * self._between(over, levels)[0] + own[0] - ((seen @ self._inverse) * seen).sum(axis=1)
        return mean, np.maximum(variance, 1e-12)

    def news(self, launches: Levels, about: Levels, over: Levels) -> Floats:
        """The deviation by which a launch (a row) would move the gain of a configuration (a column) over `over`."""
        both = np.concatenate([over, about])
        seen = self._between(launches, self._levels) + 1
        weighed, known = seen @ self._inverse, self._between(both, self._levels) + 1
        shared = self._between(launches, both) + 1 - weighed @ known.T
        own = self._covariance(launches, launches) + 1 - (weighed * seen).sum(axis=1)
        moves: Floats = (shared[:, 1:] - shared[:, :1]) / np.sqrt(np.maximum(own, 0) + self.noise**2)[:, None]
        return moves

    def _prior(self, levels: Levels) -> Floats:
        return self._expected[self._knobs[:, None], levels.T]

    def _between(self, left: Levels, right: Levels) -> Floats:
        return self._covariance(left[:, None], right[None, :])

    def _covariance(self, left: Levels, right: Levels) -> Floats:
        """Their last axis is the knobs; the others broadcast."""
        kin = self._kinship[self._knobs, left, right]
        doubt = _DOUBT**2 * (self._expected[self._knobs, left] * self._expected[self._knobs, right]).sum(axis=-1)
        total: Floats = kin @ self._singles + ((kin @ self._pairs) * kin).sum(axis=-1) + doubt
        return total

    def _pair_chances(self) -> Floats:
        chances: Floats = np.triu(_PAIR_CHANCE + _ACTIVE_PAIR_CHANCE * np.outer(self._active, self._active), 1)
        return chances

    def _learn(self, residuals: Floats, hosts: Levels) -> Floats:
        """Set the noise and each variance in turn, given the others. Returns the launches' covariance."""
        order, levels = np.arange(len(residuals)), self._levels
        unit = np.eye(len(order)) + _DRIFT * np.exp(-np.abs(order[:, None] - order) / _DRIFT_LAUNCHES)
        kin = np.moveaxis(self._kinship[self._knobs, levels[:, None], levels[None, :]], -1, 0)

        neighbours = hosts[:, None] == hosts
        spread = float(_SPREADS[1]) if hosts.any() else 0
        signal = self._between(levels, levels) + 1  # the original's own level is unknown
        for _ in range(_SWEEPS):
            uneven = spread**2 * neighbours
            singles = self._learn_singles(signal + uneven + self.noise**2 * unit, kin, residuals)
            self._learn_pairs(singles, kin, residuals)
            signal = self._between(levels, levels) + 1
            noises = signal + uneven + _NOISES[:, None, None] ** 2 * unit
            self.noise = float(_posterior(noises, residuals, _NOISE_ODDS) @ _NOISES)
            if hosts.any():
                spreads = signal + _SPREADS[:, None, None] ** 2 * neighbours + self.noise**2 * unit
                spread = float(_posterior(spreads, residuals, _SPREAD_ODDS) @ _SPREADS)
        covariance: Floats = signal + spread**2 * neighbours + self.noise**2 * unit
        return covariance

    def _learn_singles(self, covariance: Floats, kin: Floats, residuals: Floats) -> Floats:
        for knob in np.flatnonzero(self._levels.any(axis=0)):
            rest = covariance - self._singles[knob] * kin[knob]
            odds = _posterior(rest + _SCALES[:, None, None] ** 2 * kin[knob], residuals, self._odds[knob])
            self._singles[knob], self._active[knob] = odds @ _SCALES**2, 1 - odds[0]
            covariance = rest + self._singles[knob] * kin[knob]
        return covariance

    def _learn_pairs(self, covariance: Floats, kin: Floats, residuals: Floats) -> None:
        """All at once, and each on only the launches that changed both its knobs."""
        inverse, chances = np.linalg.inv(covariance), self._pair_chances()
        weights, changed = inverse @ residuals, self._levels > 0
        pairs = chances * _PAIR_SCALE**2
        for one, other in zip(*np.nonzero(np.triu(changed.T @ changed, 1)), strict=True):
            rows = np.flatnonzero(changed[:, one] & changed[:, other])
            block, chance = np.ix_(rows, rows), chances[one, other]
            steps = np.array([0, _PAIR_SCALE**2]) - self._pairs[one, other]
            added = steps[:, None, None] * (kin[one][block] * kin[other][block])
            core = np.eye(len(rows)) + added @ inverse[block]  # by Woodbury's identity
            fits = np.linalg.solve(core, (added @ weights[rows])[..., None])[..., 0] @ weights[rows]
            without, with_it = (fits - np.linalg.slogdet(core)[1]) / 2
            pairs[one, other] = _PAIR_SCALE**2 * chance / (chance + (1 - chance) * np.exp(min(without - with_it, 50)))
        self._pairs = pairs


def _repeatability(levels: Levels, logs: Floats) -> float:
    """A first guess at the noise, from repeated configurations alone: a large effect must not pass for noise."""
    groups = np.unique(levels, axis=0, return_inverse=True)[1].ravel()
    means = np.bincount(groups, logs) / np.bincount(groups)
    squares, freedom = ((logs - means[groups]) ** 2).sum(), len(logs) - len(means)
    fits = np.log(_NOISE_ODDS) - freedom * np.log(_NOISES) - squares / (2 * _NOISES**2)
    return float(np.average(_NOISES, weights=np.exp(fits - fits.max())))


def _likelihoods(covariances: Floats, residuals: Floats) -> Floats:
    misfit = np.linalg.solve(covariances, residuals[None, :, None])[..., 0] @ residuals
    logs: Floats = -(misfit + np.linalg.slogdet(covariances)[1]) / 2
    return logs


def _posterior(covariances: Floats, residuals: Floats, odds: Floats) -> Floats:
    """How likely each covariance is, given the residuals."""
    logs = np.log(odds) + _likelihoods(covariances, residuals)
    weights: Floats = np.exp(logs - logs.max())
    return weights / float(weights.sum())
