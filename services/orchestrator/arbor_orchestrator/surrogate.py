"""A Gaussian process over configurations, which turns noisy launches into each knob's effect.

The log score is a sum of one effect a knob and one for each pair of knobs, all zero at the user's own values.
Most knobs do nothing, so each has its own scale, learned from the launches. That is what lets one launch screen
several knobs at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Levels = NDArray[np.intp]  # a row for each configuration, a column for each knob; 0 is the user's own value

_SCALES = np.array([0.004, 0.05, 0.15, 0.5])  # of a knob's effect, in logs
_SCALE_ODDS = np.array([0.55, 0.23, 0.19, 0.03])
_NOISES = np.array([0.005, 0.01, 0.02, 0.03, 0.045, 0.065, 0.09, 0.13, 0.19, 0.28])  # of one launch
_NOISE_ODDS = np.exp(-0.5 * np.log(_NOISES / 0.04) ** 2)
_PAIRING = 0.3  # a pair's effect, as a share of its knobs' scales
_REACH = 1.5  # steps of an ordered knob over which its effect is alike
_DOUBT = 0.7  # deviation of a prior speed-up, as a share of it
_DRIFT = 0.15  # variance of the host's slow drift, as a share of the noise's,
_DRIFT_LAUNCHES = 20  # and how long it lasts
_SWEEPS = 2


@dataclass(frozen=True)
class Dimension:
    """One knob. Each array has an entry for each of its levels."""

    ranks: Floats  # place in the knob's order; NaN where it has none
    expected: Floats  # prior log gain

    def kinship(self) -> Floats:
        apart = np.nan_to_num(np.abs(self.ranks[:, None] - self.ranks[None, :]), nan=np.inf)
        alike = 0.9 * np.exp(-0.5 * (apart / _REACH) ** 2)
        np.fill_diagonal(alike, 1)
        anchored: Floats = (alike - alike[:1] - alike[:, :1] + 1) / 2
        return anchored


class Surrogate:
    def __init__(self, dimensions: Sequence[Dimension], levels: Levels, logs: Floats) -> None:
        width = max((len(d.ranks) for d in dimensions), default=1)
        self._kinship = np.zeros((len(dimensions), width, width))
        self._expected = np.zeros((len(dimensions), width))
        for knob, dimension in enumerate(dimensions):
            size = len(dimension.ranks)
            self._kinship[knob, :size, :size] = dimension.kinship()
            self._expected[knob, :size] = dimension.expected
        self._knobs = np.arange(len(dimensions))
        self._levels = levels
        self._scales = np.full(len(dimensions), np.sqrt(_SCALE_ODDS @ _SCALES**2))
        self.noise = 0.04
        residuals = logs - self._prior(levels).sum(axis=0)
        residuals -= residuals[0]
        self._inverse = np.linalg.inv(self._learn(residuals))
        self._weights = self._inverse @ residuals

    def gain(self, levels: Levels, over: Levels) -> tuple[Floats, Floats]:
        """Mean and variance of each row's log gain over the one row of `over`."""
        both = np.concatenate([over, levels])
        own, seen = self._covariance(both, both), self._covariance(both, self._levels)
        prior, seen = self._prior(both).sum(axis=0), seen[1:] - seen[0]
        mean = prior[1:] - prior[0] + seen @ self._weights
        variance = own.diagonal()[1:] - 2 * own[0, 1:] + own[0, 0] - ((seen @ self._inverse) * seen).sum(axis=1)
        return mean, np.maximum(variance, 1e-12)

    def _prior(self, levels: Levels) -> Floats:
        return self._expected[self._knobs[:, None], levels.T]

    def _kin(self, left: Levels, right: Levels) -> Floats:
        return self._kinship[self._knobs[:, None, None], left.T[:, :, None], right.T[:, None, :]]

    def _covariance(self, left: Levels, right: Levels) -> Floats:
        scaled = self._kin(left, right) * self._scales[:, None, None]
        singles = np.tensordot(self._scales, scaled, 1)
        pairs = (scaled.sum(axis=0) ** 2 - (scaled**2).sum(axis=0)) / 2
        total: Floats = singles + _PAIRING**2 * pairs + _DOUBT**2 * self._prior(left).T @ self._prior(right)
        return total

    def _learn(self, residuals: Floats) -> Floats:
        """Set the noise and each knob's scale in turn, given the others. Returns the launches' covariance."""
        order = np.arange(len(residuals))
        unit = np.eye(len(order)) + _DRIFT * np.exp(-np.abs(order[:, None] - order) / _DRIFT_LAUNCHES)
        kin = self._kin(self._levels, self._levels)
        signal = self._covariance(self._levels, self._levels) + 1  # the original's own level is unknown
        for _ in range(_SWEEPS):
            self._learn_noise(signal, unit, residuals)
            for knob in np.flatnonzero(self._levels.any(axis=0)):
                old = self._scales[knob]
                paired = _PAIRING**2 * kin[knob] * (np.tensordot(self._scales, kin, 1) - old * kin[knob])
                rest = signal - old**2 * kin[knob] - old * paired
                options = _SCALES[:, None, None] ** 2 * kin[knob] + _SCALES[:, None, None] * paired
                odds = _posterior(rest + self.noise**2 * unit + options, residuals, _SCALE_ODDS)
                new = self._scales[knob] = np.sqrt(odds @ _SCALES**2)
                signal = rest + new**2 * kin[knob] + new * paired
        self._learn_noise(signal, unit, residuals)
        covariance: Floats = signal + self.noise**2 * unit
        return covariance

    def _learn_noise(self, signal: Floats, unit: Floats, residuals: Floats) -> None:
        odds = _posterior(signal + _NOISES[:, None, None] ** 2 * unit, residuals, _NOISE_ODDS)
        self.noise = float(odds @ _NOISES)


def _posterior(covariances: Floats, residuals: Floats, odds: Floats) -> Floats:
    """How likely each covariance is, given the residuals."""
    misfit = np.linalg.solve(covariances, residuals[None, :, None])[..., 0] @ residuals
    logs = np.log(odds) - (misfit + np.linalg.slogdet(covariances)[1]) / 2
    weights: Floats = np.exp(logs - logs.max())
    return weights / float(weights.sum())
