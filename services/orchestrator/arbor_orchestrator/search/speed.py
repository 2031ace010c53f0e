"""The model of speed: what the playbook, the profile and knowledge expect, corrected by every launch."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from arbor_orchestrator.search.gaussian_process import Expectation, GaussianProcess, Readings
from arbor_orchestrator.search.grid import Floats, Grid, Levels
from arbor_orchestrator.search.kernel import Kernel

_MEMORY = 150  # launches; a fit is cubic in them
_SPREAD = 0.15  # of the log gains, until launches show it
_DOUBT = 0.7  # deviation of a value's expected gain, as a share of it
_SHARED_DOUBT = 0.4  # and of all those gains together, or of a similar campaign's
_LEAST_SPREAD = 0.05


@dataclass(frozen=True)
class Launch:
    row: tuple[int, ...]
    log_score: float
    device: int = 0


@dataclass(frozen=True)
class Data:
    """All that a fit rests on."""

    grid: Grid
    launches: tuple[Launch, ...]
    expected: tuple[float, ...] = ()  # log gain, by slot
    similar: tuple[Launch, ...] = ()  # of another campaign
    trust: float = 0  # in those
    warped: bool = True

    @cached_property
    def remembered(self) -> list[Launch]:
        """Of too many, the latest half and the best of the rest."""
        older = range(max(0, len(self.launches) - _MEMORY // 2))
        forgotten = set(sorted(older, key=lambda n: -self.launches[n].log_score)[_MEMORY // 2 :]) - {0}
        return [launch for number, launch in enumerate(self.launches) if number not in forgotten]


@lru_cache(maxsize=8)  # several decisions follow each launch
def fit(data: Data) -> GaussianProcess:
    """Near the best launch, its scores differ as log gains do."""
    launches = data.remembered
    rows = np.array([launch.row for launch in launches], dtype=np.intp).reshape(len(launches), len(data.grid.knobs))
    logs = np.array([launch.log_score for launch in launches])
    logs -= logs.max()
    scores, noise_shares = _warp(logs) if data.warped else (logs, np.ones(len(logs)))
    devices = np.array([launch.device for launch in launches], dtype=np.intp)
    return GaussianProcess(data.grid, Readings(rows, scores, noise_shares, devices), _expectation(data))


def _warp(logs: Floats) -> tuple[Floats, Floats]:
    """How much slower the slow launches were matters little, and would otherwise take most of the model's attention.

    So the scores get a Box-Cox square root, and those under the median are drawn in on a log scale. That shrinks
    their noise too, so each one's share of the noise's variance is returned beside it (the delta method).
    """
    scores = 2 * np.expm1(logs / 2)
    median = np.median(scores)
    spread = max(math.sqrt(np.mean((scores[scores >= median] - median) ** 2)), _LEAST_SPREAD)
    shortfall = np.maximum(median - scores, 0)
    drawn_in = scores + shortfall - spread * np.log1p(shortfall / spread)
    slopes = np.exp(logs / 2) * spread / (spread + shortfall)
    return drawn_in, slopes**2


def _expectation(data: Data) -> Expectation:
    grid = data.grid
    expected = np.array(data.expected) if data.expected else np.zeros(len(grid.slots))
    hoped = np.flatnonzero(expected)
    similar = fit(Data(grid, data.similar)) if data.similar else None

    def trend(rows: Levels) -> tuple[Floats, Floats]:
        gains = grid.one_hot(rows)[:, hoped] * expected[hoped]
        own = gains.sum(axis=1)
        borrowed = similar.predict(rows)[0].mean(axis=0) if similar else np.zeros(len(rows))
        doubts = np.column_stack([_DOUBT * gains, _SHARED_DOUBT * own, _SHARED_DOUBT * borrowed])
        return own + data.trust * borrowed, doubts

    if similar is None:
        return Expectation(trend, _SPREAD)
    log_weights = data.trust * similar.log_weights + (1 - data.trust) * Kernel(grid).prior_mean
    return Expectation(trend, _SPREAD * (1 - data.trust / 2), log_weights)
