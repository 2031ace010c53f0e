"""Bayesian optimisation: a plain Gaussian process (Matern 5/2 with ARD, on values' ranks) and expected improvement.

It starts with three random configurations, and counts a crash as the median.
"""

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.stats import norm

from benchmarks.search.peers import uniform

RANDOM_STARTS = 3
MAX_ENUMERATED = 50_000  # points
SAMPLED = 4_000  # on a larger grid: this many from anywhere, and as many near the best

# The first guess and the bounds of each fitted quantity. Ranks run from 0 to 1, and readings are standardised.
LENGTH_SCALE = 0.5, 0.05, 20
SIGNAL = 1, 0.05, 20
NOISE = 0.01, 1e-4, 1


def search(objective, budget, seed):
    rng = np.random.default_rng(seed)
    max_rank = np.array(objective.shape) - 1
    uniform.search(objective, min(budget, 1 + RANDOM_STARTS), seed)
    fitted = None
    while len(objective.launched) < min(budget, objective.size):
        points = np.array([point for point, _ in objective.launched])
        readings = standardised(np.array([reading for _, reading in objective.launched]))
        fitted = fit(points / max_rank, readings, fitted)
        options = candidates(objective, points[readings.argmax()], rng)
        is_new = cdist(options, points, "sqeuclidean").min(axis=1) > 0
        options = options[is_new]
        mean, deviation = predict(fitted, points / max_rank, readings, options / max_rank)
        z = (mean - readings.max()) / deviation
        improvement = deviation * (z * norm.cdf(z) + norm.pdf(z))
        ties = np.flatnonzero(improvement == improvement.max())
        objective.launch(tuple(options[rng.choice(ties)].tolist()))


def standardised(readings):
    logs = np.log(np.where(readings > 0, readings, np.median(readings[readings > 0])))
    return (logs - logs.mean()) / max(logs.std(), 1e-9)


def candidates(objective, best, rng):
    if objective.size <= MAX_ENUMERATED:
        return np.indices(objective.shape).reshape(len(objective.shape), -1).T
    anywhere = rng.integers(objective.shape, size=(SAMPLED, len(best)))
    changed = rng.random(anywhere.shape) < 2 / len(best)
    return np.vstack([anywhere, np.where(changed, anywhere, best)])


def matern(squared_distance):
    r = np.sqrt(5 * squared_distance)
    return (1 + r + r * r / 3) * np.exp(-r)


def fit(x, y, previous):
    """Maximises the marginal likelihood. Returns the logs of the length scales, the signal and the noise."""
    gaps = (x[:, None] - x[None]) ** 2
    identity = np.eye(len(y))

    def loss(logs):
        *lengths, signal, noise = np.exp(logs)
        weights = np.array(lengths) ** -2
        squared = gaps @ weights
        kernel = signal * matern(squared)
        factor = cholesky(kernel + noise * identity, lower=True)
        inverse = cho_solve((factor, True), identity)
        alpha = inverse @ y
        slope = (inverse - np.outer(alpha, alpha)) / 2  # of the loss, by each entry of the kernel
        r = np.sqrt(5 * squared)
        by_length = np.tensordot(slope * signal * 5 / 3 * (1 + r) * np.exp(-r), gaps) * weights
        gradient = [*by_length, (slope * kernel).sum(), noise * slope.trace()]
        return y @ alpha / 2 + np.log(factor.diagonal()).sum(), np.array(gradient)

    ranges = np.log([*[LENGTH_SCALE] * x.shape[1], SIGNAL, NOISE])
    # The last fit alone would keep whatever the first few readings suggested.
    guesses = [ranges[:, 0]] if previous is None else [ranges[:, 0], previous]
    fits = [minimize(loss, guess, jac=True, method="L-BFGS-B", bounds=ranges[:, 1:], tol=1e-5) for guess in guesses]
    return min(fits, key=lambda result: result.fun).x


def predict(fitted, x, y, options):
    *lengths, signal, noise = np.exp(fitted)

    def kernel(others):
        return signal * matern(cdist(others / lengths, x / lengths, "sqeuclidean"))

    factor = cholesky(kernel(x) + noise * np.eye(len(y)), lower=True)
    cross_covariance = kernel(options)
    explained = solve_triangular(factor, cross_covariance.T, lower=True)
    variance = np.maximum(signal - (explained**2).sum(axis=0), 1e-12)
    return cross_covariance @ cho_solve((factor, True), y), np.sqrt(variance)
