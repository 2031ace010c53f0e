"""The paper's equation 1, for many configurations at once. Its g is the expected improvement."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from arbor_orchestrator.search.belief import Belief
from arbor_orchestrator.search.grid import ORIGINAL, Floats, Levels
from arbor_orchestrator.turn import Turn
from arbor_schemas.actions import Score
from arbor_schemas.settings import Settings, describe

EXPLORATION = 0.0002  # C; h is in log gain for each launch of the original, so 0.01 is one per cent

# Expected improvement looks one launch ahead, so by itself it takes small, safe steps. While much of the search is
# still to come, the model's deviations are therefore inflated, and the penalty on each setting is waived.
_OPTIMISM, _THRIFT_POWER = 4, 3

_LONGEST_TITLE = 4000  # several must fit in one event
_CHEAPEST = 0.05  # a launch, in launches of the original


class Terms(NamedTuple):
    gain: Floats
    cost: Floats
    accuracy_risk: Floats
    crash_risk: Floats
    gap: Floats
    exploration: Floats

    @property
    def promise(self) -> Floats:
        return self.gain / self.cost * (1 - self.accuracy_risk) * (1 - self.crash_risk) * self.gap

    @property
    def h(self) -> Floats:
        return self.promise + self.exploration


class Acquisition:
    def __init__(self, turn: Turn, belief: Belief, best: Settings, ahead: float) -> None:
        """`ahead` is the share of the screens that will follow this one."""
        state, grid = turn.state, belief.grid
        self._belief, self._best = belief, grid.levels([best])
        awaited = grid.levels([trial.settings for trial in state.pending])
        self._speed = belief.speed.believing(awaited) if len(awaited) else belief.speed
        self._thrift = (1 - ahead) ** _THRIFT_POWER
        self._optimism = 1 + _OPTIMISM * ahead
        known = np.vstack([grid.levels(belief.contenders), awaited])
        merits = self._speed.predict(known)[0] - self._thrift * belief.penalty(known)
        self._bars = merits.max(axis=1, keepdims=True)

        unit = max(turn.screen_seconds({}), 1e-3)
        self._cost = max(turn.screen_seconds(best) / unit, _CHEAPEST)
        actions = [belief.space.action(*setting) for setting in grid.slots]
        prepared = grid.one_hot(grid.levels(belief.history.launched)).any(axis=0)
        self._preparing = np.array([action.prepare_seconds if action else 0 for action in actions]) * ~prepared / unit

        tried = Counter(a.category for node in state.nodes if node.opened for a in node.opened.brief.actions)
        self._log_tried = math.log(max(tried.total(), 2))
        self._in_category = np.array([tried[action.category] if action else tried.total() for action in actions])
        self._total = tried.total()

        target = state.spec.goal.target_gain
        reached = belief.outlook(best).over_original / math.log1p(target) if target else 1
        self._gap = 2 - min(max(reached, 0), 1)

    def terms(self, rows: Levels) -> Terms:
        slots = rows + self._belief.grid.offsets
        new = (rows != self._best) & (rows != ORIGINAL)
        least_tried = np.where(new, self._in_category[slots], self._total).min(axis=1, initial=self._total)
        return Terms(
            gain=self._expected_improvement(rows),
            cost=self._cost + self._preparing[slots].sum(axis=1),
            accuracy_risk=self._belief.refusals.of(rows),
            crash_risk=self._belief.crashes.of(rows),
            gap=np.full(len(rows), self._gap),
            exploration=EXPLORATION * np.sqrt(self._log_tried / (1 + least_tried)),
        )

    def scores(self, configurations: list[Settings]) -> tuple[Score, ...]:
        terms = self.terms(self._belief.grid.levels(configurations))._asdict()
        titles = [describe(settings)[:_LONGEST_TITLE] or "original" for settings in configurations]
        return tuple(
            Score(action=title, **{name: float(term[n]) for name, term in terms.items()})
            for n, title in enumerate(titles)
        )

    def _expected_improvement(self, rows: Levels) -> Floats:
        means, variances = self._speed.predict(rows)
        improvement: Floats = expected_improvement(
            means - self._thrift * self._belief.penalty(rows) - self._bars, self._optimism * np.sqrt(variances)
        ).mean(axis=0)
        return improvement


def expected_improvement(lead: Floats, deviation: Floats) -> Floats:
    z = lead / deviation
    improvement: Floats = lead * ndtr(z) + deviation * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    return improvement
