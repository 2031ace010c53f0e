"""The best configuration so far, and the ablations that rid it of settings that do nothing."""

import math
from functools import cached_property

import numpy as np

from arbor_orchestrator.search.belief import LIKELY, Belief
from arbor_orchestrator.search.grid import Floats
from arbor_schemas.settings import Settings

_TO_STAY = 1.3  # deviations by which settings must be seen to gain more than is negligible, where a launch lacked them
_TO_BE_SURE = 2.0  # and where none did


class Answer:
    def __init__(self, belief: Belief) -> None:
        self._belief = belief
        contenders = belief.contenders
        rows = belief.grid.levels(contenders)
        merits = belief.speed.predict(rows)[0].mean(axis=0) - belief.penalty(rows)
        self.ranking = [contenders[number] for number in np.argsort(-merits, kind="stable")]
        self.settings = self._simplest(self.ranking[0])

    def _simplest(self, best: Settings) -> Settings:
        """Backward elimination, among the launches that had only some of its settings.

        It stops short of what is no better than the baseline: whether there is any gain is for the proof to say.
        """
        better = self.ranking[: self.ranking.index(self._belief.contenders[0])]
        while simpler := [settings for settings in better if settings.items() < best.items()]:
            margins = self._margins(simpler, best, _TO_STAY)
            equal = [settings for settings, margin in zip(simpler, margins, strict=True) if margin < 0]
            if not equal:
                break
            best = equal[0]
        return best

    def _margins(self, simpler: list[Settings], whole: Settings, deviations: float) -> Floats:
        """Above 0 where the whole is seen to be better."""
        gains, doubts = self._belief.gain(simpler, over=whole)
        dropped = np.array([len(whole) - len(settings) for settings in simpler])
        margins: Floats = -gains - deviations * doubts - dropped * self._belief.negligible
        return margins

    @cached_property
    def _doubtful(self) -> list[Settings]:
        """The answer without one setting, for each that has been neither left out nor otherwise seen to gain."""
        options = [s for s in self._one_fewer(self.settings) if s not in self._belief.history.launched]
        margins = self._margins(options, self.settings, _TO_BE_SURE)
        return [options[number] for number in np.argsort(margins, kind="stable") if margins[number] < 0]

    @property
    def ablations_wanted(self) -> int:
        """Several settings can be left out in one launch, as in group testing."""
        return math.ceil(math.log2(1 + len(self._doubtful)))

    def ablation(self) -> Settings | None:
        """The answer without as many doubtful settings as it would probably not miss."""
        if not self._doubtful:
            return None
        belief = self._belief
        doubted = {key for settings in self._doubtful for key in self.settings if key not in settings}
        sure = {key: value for key, value in self.settings.items() if key not in doubted}
        options, steps = self._doubtful, list[Settings]()
        while options:
            gains, doubts = belief.gain(options, over=self.settings)
            least_missed = int(np.argmax(gains / (doubts + belief.negligible)))
            if steps and -gains[least_missed] > max(belief.negligible, belief.speed.noise) + doubts[least_missed] / 2:
                break
            steps.append(options[least_missed])
            options = [settings for settings in self._one_fewer(steps[-1]) if sure.items() <= settings.items()]
        return next(settings for settings in reversed(steps) if settings not in belief.history.launched)

    def _one_fewer(self, settings: Settings) -> list[Settings]:
        """Those that may be launched, and would probably work."""
        belief, grid = self._belief, self._belief.grid
        whole = grid.levels([settings])[0]
        rows = belief.space.completed(grid.neighbours(whole, grid.offsets[np.flatnonzero(whole)]))
        safe = np.maximum(belief.crashes.of(rows), belief.refusals.of(rows)) < LIKELY
        options = map(grid.settings, rows[safe & belief.space.allows(rows)])
        return [option for option in options if option.items() < settings.items()]
