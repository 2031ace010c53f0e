"""A Gaussian process over configurations, averaged over samples of its own hyperparameters."""

import math
from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from arbor_orchestrator.search import sampling
from arbor_orchestrator.search.grid import Floats, Grid, Levels, Mask
from arbor_orchestrator.search.kernel import Kernel, matern

_SAMPLES = 6
_VARIANCES = 5  # the hyperparameters that follow the weights
_LEVEL_VARIANCE = 4  # of the mean of all scores, in units of their spread, as are the amplitudes
_JITTER = 1e-8
_LEAST_NOISE_SHARE = 0.25  # no configuration is fitted more closely, though its repeats may agree more closely
_DRIFT, _DRIFT_LAUNCHES = 0.15, 20  # the host's slow drift, as a share of the noise's variance, and how long it lasts

# Log-normal priors on variances: the median's deviation, and the deviation of the variance's log.
_MATERN, _ADDITIVE, _NUGGET = (1, 1.0), (0.6, 1.5), (0.03, 3.0)
_NOISE, _DEVICES = (0.02, 2.5), (0.02, 2.0)  # in logs of the score


class Readings(NamedTuple):
    """One entry for each launch, in their order."""

    rows: Levels
    scores: Floats
    noise_shares: Floats  # of the noise's variance, which a warp of the scores changes
    devices: Levels


class Expectation(NamedTuple):
    """What is believed before any launch."""

    # Of some rows: their scores, and features whose coefficients are standard normal, for how wrong those may be.
    trend: Callable[[Levels], tuple[Floats, Floats]]
    spread: float  # of the scores around the trend
    log_weights: Floats | None = None  # the kernel's, where a similar campaign has shown them


class Hyperparameters(NamedTuple):
    weights: Floats
    matern: float
    additive: float
    nugget: float  # what is particular to one configuration; without it, a rugged space would pass for noise
    noise: float
    devices: float

    def covariance(self, distance: Floats) -> Floats:
        additive = self.weights.sum() - distance
        return self.combined(matern(distance)[0], additive, distance == 0)

    def combined(self, smooth: Floats, additive: Floats, same: Mask) -> Floats:
        return self.matern * smooth + self.additive * additive + self.nugget * same + _LEVEL_VARIANCE


class Posterior(NamedTuple):
    """Under one sample of the hyperparameters."""

    sample: Hyperparameters
    distances: Floats  # from each slot to each launch
    whitener: Floats  # the inverse of the covariance's Cholesky factor
    coefficients: Floats


class GaussianProcess:
    def __init__(self, grid: Grid, readings: Readings, expectation: Expectation) -> None:
        self._grid, self._kernel, self._trend = grid, Kernel(grid), expectation.trend
        residuals = readings.scores - self._trend(readings.rows)[0]
        self._level = float(residuals.mean())
        count = len(residuals)
        self._scale = math.sqrt((count * residuals.var() + 2 * expectation.spread**2) / (count + 2))
        self._observe(readings)
        samples = self._sample(expectation.log_weights)
        self._posteriors = [self._posterior(sample) for sample in samples]
        self.noise = self._scale * math.exp(np.mean([math.log(sample.noise) for sample in samples]) / 2)
        self.log_weights: Floats = np.log([sample.weights for sample in samples]).mean(axis=0)

    def predict(self, rows: Levels) -> tuple[Floats, Floats]:
        """Means and variances, with a row for each sample of the hyperparameters."""
        hot, (trend, features) = self._grid.one_hot(rows), self._scaled_trend(rows)
        shared, own = features @ self._features.T, (features**2).sum(axis=1)
        means, variances = [], []
        for sample, distances, whitener, coefficients in self._posteriors:
            across = sample.covariance(hot @ distances) + shared
            explained = ((across @ whitener.T) ** 2).sum(axis=1)
            means.append(across @ coefficients)
            variances.append(sample.covariance(np.zeros(1)) + own - explained)
        return trend + self._level + self._scale * np.array(means), self._scale**2 * np.maximum(variances, 1e-12)

    def difference(self, rows: Levels, base: Levels) -> tuple[Floats, Floats]:
        """Mean and deviation of each row's score less that of the one row `base`."""
        both = np.vstack([base, rows])
        hot, (trend, features) = self._grid.one_hot(both), self._scaled_trend(both)
        shared, own = features @ self._features.T, ((features[1:] - features[0]) ** 2).sum(axis=1)
        apart = self._kernel.apart(both, both[0])
        means, variances = [], []
        for sample, distances, whitener, coefficients in self._posteriors:
            across = sample.covariance(hot @ distances) + shared
            across = across[1:] - across[0]
            with_base = sample.covariance(sample.weights @ apart)
            explained = ((across @ whitener.T) ** 2).sum(axis=1)
            means.append(across @ coefficients)
            variances.append(2 * (with_base[0] - with_base[1:]) + own - explained)
        variance = np.maximum(variances, 0).mean(axis=0) + np.var(means, axis=0)
        return trend[1:] - trend[0] + self._scale * np.mean(means, axis=0), self._scale * np.sqrt(variance)

    def believing(self, rows: Levels) -> "GaussianProcess":
        """As if these launches had read just as expected (the kriging believer), so that the next one differs."""
        known, padding = self._readings, (0, len(rows))
        scores = np.concatenate([known.scores, self.predict(rows)[0].mean(axis=0)])
        noise_shares = np.pad(known.noise_shares, padding, constant_values=1)
        later = copy(self)
        later._observe(Readings(np.vstack([known.rows, rows]), scores, noise_shares, np.pad(known.devices, padding)))
        later._posteriors = [later._posterior(posterior.sample) for posterior in self._posteriors]
        return later

    def _scaled_trend(self, rows: Levels) -> tuple[Floats, Floats]:
        trend, features = self._trend(rows)
        return trend, features / self._scale

    def _observe(self, readings: Readings) -> None:
        self._readings = readings
        trend, self._features = self._scaled_trend(readings.rows)
        self._residuals = (readings.scores - trend - self._level) / self._scale
        order = np.arange(len(trend))
        drift = _DRIFT * np.exp(-np.abs(order[:, None] - order) / _DRIFT_LAUNCHES)
        deviations = np.sqrt(readings.noise_shares)
        slack = np.maximum(_LEAST_NOISE_SHARE - readings.noise_shares, 0)
        repeats = np.all(readings.rows[:, None] == readings.rows, axis=2)
        self._noise_shape = (np.eye(len(order)) + drift) * np.outer(deviations, deviations)
        self._noise_shape += repeats * np.sqrt(np.outer(slack, slack))
        self._same_device = (readings.devices[:, None] == readings.devices).astype(float)
        self._fixed = self._features @ self._features.T + _JITTER * np.eye(len(order))

    def _factor(self, sample: Hyperparameters, signal: Floats) -> tuple[Floats, Floats]:
        """The whitener and the coefficients."""
        covariance = signal + sample.noise * self._noise_shape + sample.devices * self._same_device + self._fixed
        cholesky, _ = lapack.dpotrf(covariance, lower=True)
        whitener, _ = lapack.dtrtri(cholesky, lower=True)
        return whitener, whitener.T @ (whitener @ self._residuals)

    def _posterior(self, sample: Hyperparameters) -> Posterior:
        rows = self._readings.rows
        distances = self._kernel.by_slot(sample.weights, rows)
        signal = sample.covariance(self._grid.one_hot(rows) @ distances)
        return Posterior(sample, distances, *self._factor(sample, signal))

    def _sample(self, log_weights: Floats | None) -> list[Hyperparameters]:
        medians = [_MATERN[0], _ADDITIVE[0], _NUGGET[0], _NOISE[0] / self._scale, _DEVICES[0] / self._scale]
        mean = np.concatenate([self._kernel.prior_mean if log_weights is None else log_weights, 2 * np.log(medians)])
        deviations = np.array([prior[1] for prior in (_MATERN, _ADDITIVE, _NUGGET, _NOISE, _DEVICES)])
        pairwise = self._kernel.pairwise(self._readings.rows)

        def values(standard: Floats) -> Floats:
            of_weights, of_variances = np.split(standard, [-_VARIANCES])
            shifts = np.concatenate([self._kernel.shifts(of_weights), deviations * of_variances])
            logs: Floats = np.clip(mean + shifts, -20, 8)
            return np.exp(logs)

        def energy(standard: Floats) -> tuple[float, Floats]:
            at = values(standard)
            misfit, gradient = self._misfit(_unpacked(at), pairwise)
            by_weight, by_variance = np.split(gradient * at, [-_VARIANCES])
            by_weight = self._kernel.chain_rule(standard[:-_VARIANCES], by_weight)
            by_standard = np.concatenate([by_weight, deviations * by_variance])
            return misfit + float(standard @ standard) / 2, by_standard + standard

        samples = sampling.sample(energy, self._kernel.dimensions + _VARIANCES, _SAMPLES, seed=len(self._residuals))
        return [_unpacked(values(standard)) for standard in samples]

    def _misfit(self, sample: Hyperparameters, pairwise: Floats) -> tuple[float, Floats]:
        """The negative log marginal likelihood, and its gradient."""
        distance = (sample.weights @ pairwise).reshape(self._fixed.shape)
        smooth, slope = matern(distance)
        additive, same = sample.weights.sum() - distance, distance == 0
        whitener, coefficients = self._factor(sample, sample.combined(smooth, additive, same))
        misfit = self._residuals @ coefficients / 2 - np.log(whitener.diagonal()).sum()
        by_entry = (whitener.T @ whitener - np.outer(coefficients, coefficients)) / 2
        by_distance = by_entry * (sample.matern * slope - sample.additive)
        by_weight = pairwise @ by_distance.ravel() + sample.additive * by_entry.sum()
        others = [np.vdot(by_entry, part) for part in (smooth, additive, same, self._noise_shape, self._same_device)]
        return misfit, np.concatenate([by_weight, others])


def _unpacked(values: Floats) -> Hyperparameters:
    return Hyperparameters(values[:-_VARIANCES], *values[-_VARIANCES:])
