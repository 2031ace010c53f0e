"""The choice of what to launch next."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from arbor_orchestrator.search.acquisition import Acquisition, expected_improvement
from arbor_orchestrator.search.answer import Answer
from arbor_orchestrator.search.belief import Belief
from arbor_orchestrator.search.candidates import Candidates
from arbor_orchestrator.search.coverage import untried
from arbor_orchestrator.search.grid import Floats, Levels
from arbor_orchestrator.turn import Turn
from arbor_schemas.actions import Score
from arbor_schemas.settings import Settings

THRESHOLD = 2e-5  # a launch that promises less is not made
_ABLATION_SHARE = 0.2  # of all the screens, at most, that are set aside for ablations; but one at least,
_TOO_FEW = 2  # unless there are only this many
_DOOMED = 0.95  # a risk at which no gain is worth a launch
_TOLERANCE = 0.5  # of the highest h, that the first screen may give up for variety;
_SCREENS_A_KNOB = 2  # after this many, or at the last, it gives up none
_RIVALS = 5
_WORTH_REPEATING = 0.003  # the expected improvement, in logs


class Choice(NamedTuple):
    settings: Settings
    score: Score
    rivals: tuple[Score, ...] = ()
    reason: str = ""


class Chooser:
    def __init__(self, turn: Turn, belief: Belief, answer: Answer, screens_left: int) -> None:
        self._belief, self._answer, self._screens_left = belief, answer, screens_left
        screened = sum(trial.order.purpose == "screen" for trial in belief.state.trials)
        self._screens = screened + screens_left
        ahead = (screens_left - 1) / self._screens
        self._acquisition = Acquisition(turn, belief, answer.settings, ahead)
        unfamiliar = max(0, 1 - screened / (_SCREENS_A_KNOB * len(belief.grid.knobs)))
        self._tolerance = _TOLERANCE * ahead * unfamiliar

    def choose(self) -> Choice | None:
        """None once nothing is left to learn."""
        steps: list[Callable[[], Choice | None]] = [self._explore, self._cover, self._ablate, self._repeat]
        set_aside = max(_ABLATION_SHARE * self._screens, self._screens > _TOO_FEW)
        if self._screens_left <= min(self._answer.ablations_wanted + 1, set_aside):
            steps[:0] = [self._ablate, self._step_once]
        return next(filter(None, (step() for step in steps)), None)

    def _explore(self) -> Choice | None:
        """Actions on what takes little of the time come only when no other promises anything."""
        space, parents = self._belief.space, self._belief.grid.levels(self._answer.ranking)
        hot, every = space.choices(cold=False), space.choices(cold=True)
        for choices in (hot,) if np.array_equal(hot, every) else (hot, every):
            candidates = Candidates(self._belief, choices, self._h)
            candidates.explore(parents)
            if self._promises(candidates):
                return self._choice(candidates.varied(self._tolerance), candidates)
        return None

    def _step_once(self) -> Choice | None:
        """With no launch left for an ablation, change one setting: then that alone can have made the difference."""
        candidates = Candidates(self._belief, self._belief.space.choices(cold=False), self._h)
        candidates.add_neighbours(self._belief.grid.levels([self._answer.settings])[0])
        return self._choice(candidates.best(1), candidates) if self._promises(candidates) else None

    def _cover(self) -> Choice | None:
        """Each value that the user listed gets a launch, however little the model expects of it."""
        belief, grid = self._belief, self._belief.grid
        slots = [grid.slot_of[key, value] for key, values in untried(belief).items() for value in values]
        candidates = Candidates(belief, belief.space.choices(cold=True), self._h)
        for row in grid.levels([self._answer.settings, {}]):
            candidates.add(grid.neighbours(row, slots))
        best = candidates.best(1)
        reason = "you listed this value, and no launch has shown what it does"
        return self._choice(best, candidates)._replace(reason=reason) if len(best) else None

    def _ablate(self) -> Choice | None:
        settings = self._answer.ablation()
        if settings is None:
            return None
        return self._chosen(settings, "the best so far, without settings that may do nothing")

    def _repeat(self) -> Choice | None:
        """Under noise, or on unlike devices, one launch can hide a gain."""
        belief, best = self._belief, self._answer.settings
        awaited = [trial.settings for trial in belief.state.pending]
        rivals = [settings for settings in self._answer.ranking if settings and settings not in (best, *awaited)]
        if not rivals:
            return None
        gains, doubts = belief.gain(rivals, over=best)
        learnable = doubts**2 / np.hypot(doubts, belief.speed.noise) + 1e-9
        improvements = expected_improvement(np.minimum(gains, 0) - 2 * belief.negligible, learnable)
        if improvements.max() < _WORTH_REPEATING:
            return None
        return self._chosen(rivals[int(improvements.argmax())], "measured again, since noise may have hidden a gain")

    def _h(self, rows: Levels) -> Floats:
        """A launch under the threshold is never made, so its exploration term counts for nothing."""
        terms = self._acquisition.terms(rows)
        doomed = np.maximum(terms.accuracy_risk, terms.crash_risk) > _DOOMED
        return np.where(terms.promise < THRESHOLD, terms.promise, terms.h) * ~doomed

    def _promises(self, candidates: Candidates) -> bool:
        return bool(self._h(candidates.best(1)).max(initial=0) >= THRESHOLD)

    def _choice(self, chosen: Levels, candidates: Candidates) -> Choice:
        grid = self._belief.grid
        settings = grid.settings(chosen[0])
        rivals = [rival for rival in map(grid.settings, candidates.best(1 + _RIVALS)) if rival != settings]
        score, *rival_scores = self._acquisition.scores([settings, *rivals[:_RIVALS]])
        return Choice(settings, score, tuple(rival_scores))

    def _chosen(self, settings: Settings, reason: str) -> Choice:
        return Choice(settings, self._acquisition.scores([settings])[0], reason=reason)
