"""The acquisition function: the paper's equation 1, for many configurations at once.

    h = gain / cost * (1 - accuracy_risk) * (1 - crash_risk) * gap + exploration

The gain is the expected improvement, and the exploration term is a UCB1 bonus for categories that were seldom tried.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from arbor_common.optimization.grid import ORIGINAL, Floats, Levels
from arbor_common.optimization.improvement import expected_improvement
from arbor_orchestrator.search.surrogate import Surrogate
from arbor_orchestrator.turn import Turn
from arbor_schemas.actions import Score
from arbor_schemas.settings import Settings, describe

EXPLORATION = 0.0002  # the paper's C; h is in log gain for each launch of the original, so 0.01 is one per cent

# Expected improvement looks one launch ahead, so by itself it takes small, safe steps. While much of the search is
# still to come, the model's deviations are therefore inflated, and the sparsity penalty is waived.
_MAX_EXTRA_DEVIATION = 4
_PENALTY_RAMP_EXPONENT = 3

_MAX_TITLE_LENGTH = 4000  # several must fit in one event
_MIN_COST = 0.05  # in launches of the original


class Terms(NamedTuple):
    """Each term has one entry for each configuration."""

    gain: Floats
    cost: Floats
    accuracy_risk: Floats
    crash_risk: Floats
    gap: Floats
    exploration: Floats

    @property
    def exploitation(self) -> Floats:
        return self.gain / self.cost * (1 - self.accuracy_risk) * (1 - self.crash_risk) * self.gap

    @property
    def h(self) -> Floats:
        return self.exploitation + self.exploration


class Acquisition:
    def __init__(self, turn: Turn, surrogate: Surrogate, best: Settings, remaining_share: float) -> None:
        """`remaining_share` is the share of all screens that will follow this one."""
        state = turn.state
        grid = surrogate.grid
        self._surrogate = surrogate
        self._best = grid.encode([best])
        self._penalty_weight = (1 - remaining_share) ** _PENALTY_RAMP_EXPONENT
        self._deviation_factor = 1 + _MAX_EXTRA_DEVIATION * remaining_share
        self._gap = _gap_multiplier(surrogate, best)

        # The value to improve on, under each sample of the hyperparameters.
        pending = grid.encode([trial.settings for trial in state.pending])
        self._speed = surrogate.speed.with_pending(pending) if len(pending) else surrogate.speed
        known = np.vstack([grid.encode(surrogate.eligible), pending])
        known_values, _ = self._predict_with_penalty(known)
        self._values_to_beat = known_values.max(axis=1, keepdims=True)

        # Costs are in launches of the original. A setting that has been launched is already prepared.
        original_seconds = max(turn.screen_seconds({}), 1e-3)
        self._launch_cost = max(turn.screen_seconds(best) / original_seconds, _MIN_COST)
        actions = [surrogate.space.action(*setting) for setting in grid.slots]
        prepare_seconds = np.array([surrogate.space.prepare_seconds(*setting) for setting in grid.slots])
        prepared = grid.one_hot(grid.encode(surrogate.history.launched)).any(axis=0)
        seconds_per_launch = max(original_seconds, turn.seconds_left / max(1, turn.launches_left))  # spare time is free
        self._prepare_cost_by_slot = prepare_seconds * ~prepared / seconds_per_launch

        tries = Counter(action.category for node in state.nodes if node.opened for action in node.opened.brief.actions)
        self._total_tries = tries.total()
        self._tries_by_slot = np.array([tries[action.category] if action else tries.total() for action in actions])

    def terms(self, rows: Levels) -> Terms:
        slots = rows + self._surrogate.grid.offsets
        is_new = (rows != self._best) & (rows != ORIGINAL)
        tries = np.where(is_new, self._tries_by_slot[slots], self._total_tries)
        fewest_tries = tries.min(axis=1, initial=self._total_tries)
        return Terms(
            gain=self._expected_improvement(rows),
            cost=self._launch_cost + self._prepare_cost_by_slot[slots].sum(axis=1),
            accuracy_risk=self._surrogate.accuracy_risk.predict(rows),
            crash_risk=self._surrogate.crash_risk.predict(rows),
            gap=np.full(len(rows), self._gap),
            exploration=EXPLORATION * np.sqrt(math.log(max(self._total_tries, 2)) / (1 + fewest_tries)),
        )

    def scores(self, configurations: list[Settings]) -> tuple[Score, ...]:
        """The terms of each configuration, as the log records them."""
        terms = self.terms(self._surrogate.grid.encode(configurations))
        scores = []
        for index, settings in enumerate(configurations):
            title = describe(settings)[:_MAX_TITLE_LENGTH] or "original"
            values = {name: float(term[index]) for name, term in terms._asdict().items()}
            scores.append(Score(action=title, **values))
        return tuple(scores)

    def _expected_improvement(self, rows: Levels) -> Floats:
        """Averaged over the samples of the hyperparameters."""
        values, variances = self._predict_with_penalty(rows)
        by_sample = expected_improvement(values - self._values_to_beat, self._deviation_factor * np.sqrt(variances))
        mean: Floats = by_sample.mean(axis=0)
        return mean

    def _predict_with_penalty(self, rows: Levels) -> tuple[Floats, Floats]:
        means, variances = self._speed.predict(rows)
        return means - self._penalty_weight * self._surrogate.sparsity_penalty(rows), variances


def _gap_multiplier(surrogate: Surrogate, best: Settings) -> float:
    """The paper's m_gap: 2 with none of the target gain, and 1 at the target or without one."""
    target = surrogate.state.spec.goal.target_gain
    if not target:
        return 1
    progress = surrogate.estimate(best).over_original / math.log1p(target)
    return 2 - min(max(progress, 0), 1)
