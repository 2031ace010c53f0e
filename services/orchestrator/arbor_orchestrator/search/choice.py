"""The choice of what to launch next."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from arbor_orchestrator.search.acquisition import Acquisition, expected_improvement
from arbor_orchestrator.search.answer import NEGLIGIBLE, Answer
from arbor_orchestrator.search.belief import Belief
from arbor_orchestrator.search.candidates import Candidates
from arbor_orchestrator.search.coverage import untried
from arbor_orchestrator.search.grid import Floats, Levels
from arbor_orchestrator.turn import Turn
from arbor_schemas.actions import Score
from arbor_schemas.settings import Settings

THRESHOLD = 2e-5  # a launch that promises less is not made
_ABLATION_SHARE = 0.2  # of all the screens, at most, that are set aside for ablations
_RIVALS = 5
_NOISY, _WORTH_REPEATING = 0.02, 0.003  # in logs: the noise, and the expected improvement


class Choice(NamedTuple):
    settings: Settings
    score: Score
    rivals: tuple[Score, ...] = ()
    reason: str = ""


class Chooser:
    def __init__(self, turn: Turn, belief: Belief, answer: Answer) -> None:
        self._belief, self._answer = belief, answer
        self._acquisition = Acquisition(turn, belief, answer.settings)

    def choose(self, screens_left: int) -> Choice | None:
        """None once nothing is left to learn."""
        screened = sum(trial.order.purpose == "screen" for trial in self._belief.state.trials)
        set_aside = _ABLATION_SHARE * (screened + screens_left)
        steps: list[Callable[[], Choice | None]] = [self._explore, self._cover, self._ablate, self._repeat]
        if screens_left <= min(self._answer.ablations_wanted + 1, set_aside):
            steps[:0] = [self._ablate, self._step_once]
        return next(filter(None, (step() for step in steps)), None)

    def _explore(self) -> Choice | None:
        """Actions on what takes little of the time come only when no other promises anything."""
        space, parents = self._belief.space, self._belief.grid.levels(self._answer.ranking)
        hot, every = space.choices(cold=False), space.choices(cold=True)
        for choices in (hot,) if np.array_equal(hot, every) else (hot, every):
            candidates = Candidates(self._belief, choices, self._h)
            candidates.explore(parents)
            if choice := self._best_of(candidates, THRESHOLD):
                return choice
        return None

    def _step_once(self) -> Choice | None:
        """With no launch left for an ablation, change one setting: then that alone can have made the difference."""
        candidates = Candidates(self._belief, self._belief.space.choices(cold=False), self._h)
        candidates.add_neighbours(self._belief.grid.levels([self._answer.settings])[0])
        return self._best_of(candidates, THRESHOLD)

    def _cover(self) -> Choice | None:
        """Each value that the user listed gets a launch, however little the model expects of it."""
        belief, grid = self._belief, self._belief.grid
        slots = [grid.slot_of[key, value] for key, values in untried(belief).items() for value in values]
        candidates = Candidates(belief, belief.space.choices(cold=True), self._h)
        for row in grid.levels([self._answer.settings, {}]):
            candidates.add(grid.neighbours(row, slots))
        return self._best_of(candidates, 0, "you listed this value, and no launch has shown what it does")

    def _ablate(self) -> Choice | None:
        settings = self._answer.ablation()
        if settings is None:
            return None
        return self._chosen(settings, "the best so far, without settings that may do nothing")

    def _repeat(self) -> Choice | None:
        """Under noise, one launch can hide a gain."""
        belief, best = self._belief, self._answer.settings
        awaited = [trial.settings for trial in belief.state.pending]
        rivals = [settings for settings in self._answer.ranking if settings and settings not in (best, *awaited)]
        noise = belief.speed.noise
        if noise < _NOISY or not rivals:
            return None
        gains, doubts = belief.gain(rivals, over=best)
        learnable = doubts**2 / np.hypot(doubts, noise) + 1e-9
        improvements = expected_improvement(np.minimum(gains, 0) - 2 * NEGLIGIBLE, learnable)
        if improvements.max() < _WORTH_REPEATING:
            return None
        return self._chosen(rivals[int(improvements.argmax())], "measured again, since noise may have hidden a gain")

    def _h(self, rows: Levels) -> Floats:
        """A launch under the threshold is never made, so its exploration term counts for nothing."""
        terms = self._acquisition.terms(rows)
        return np.where(terms.promise < THRESHOLD, terms.promise, terms.h)

    def _best_of(self, candidates: Candidates, threshold: float, reason: str = "") -> Choice | None:
        best = [self._belief.grid.settings(row) for row in candidates.best(1 + _RIVALS)]
        scores = self._acquisition.scores(best)
        if not scores or scores[0].promise < threshold:
            return None
        return Choice(best[0], scores[0], scores[1:], reason)

    def _chosen(self, settings: Settings, reason: str) -> Choice:
        return Choice(settings, self._acquisition.scores([settings])[0], reason=reason)
