"""g: how much better the best known configuration should be after one more noisy launch."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from arbor_orchestrator.belief import TRIFLE, Belief
from arbor_orchestrator.moves import neighbours
from arbor_orchestrator.surrogate import Floats
from arbor_schemas.settings import Settings

_SURPRISES = ndtri((np.arange(24) + 0.5) / 24)  # equally likely readings, in deviations


class Value:
    def __init__(self, belief: Belief, head: Settings) -> None:
        self._belief, self._head = belief, head
        near = sorted(neighbours(belief.space, head), key=lambda pair: pair[0].key)
        self._near = [settings for _, settings in near]
        self._starts = np.unique([move.key for move, _ in near], return_index=True)[1]  # of each knob's neighbours
        self._safe = np.array([(1 - belief.crashes.of(s)) * (1 - belief.refusals.of(s)) for s in self._near])
        self._means = belief.worth(self._near, over=head)[0]
        self._bar = TRIFLE + belief.worth(belief.awaited, over=head)[0].max(initial=0)

    def of(self, launches: Sequence[Settings]) -> Floats:
        if not launches or not self._near:
            return np.zeros(len(launches))
        return self._improvement(launches) + self._lesson(launches)

    def _improvement(self, launches: Sequence[Settings]) -> Floats:
        """The launch itself may turn out better than the head, and than those that are under way."""
        mean, variance = self._belief.worth(launches, over=self._head)
        learnable = variance / np.sqrt(variance + self._belief.noise**2)
        z = (mean - self._bar) / learnable
        gain: Floats = (mean - self._bar) * ndtr(z) + learnable * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
        return gain

    def _lesson(self, launches: Sequence[Settings]) -> Floats:
        """Even a launch that loses may show which value of a knob is best: the knowledge gradient, knob by knob."""
        after = self._means + self._belief.news(launches, self._near, self._head)[:, None, :] * _SURPRISES[:, None]
        lesson: Floats = self._best(after).mean(axis=1) - self._best(self._means)
        return lesson

    def _best(self, gains: Floats) -> Floats:
        best: Floats = np.maximum.reduceat(np.maximum(gains, 0) * self._safe, self._starts, axis=-1).sum(axis=-1)
        return best
