"""Chooses the next configuration to screen: explore, try a value that the user listed, ablate, or repeat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from arbor_common.optimization.grid import Floats, Levels
from arbor_common.optimization.improvement import expected_improvement
from arbor_orchestrator.search.acquisition import Acquisition
from arbor_orchestrator.search.best import Best
from arbor_orchestrator.search.candidates import Candidates
from arbor_orchestrator.search.coverage import untried_values
from arbor_orchestrator.search.surrogate import Surrogate
from arbor_orchestrator.turn import Turn
from arbor_schemas.actions import Score
from arbor_schemas.settings import Settings

MIN_SCORE = 2e-5  # of h, before its exploration term, for a launch to be worth making
_MAX_RISK = 0.95  # above this, no gain is worth a launch
_MIN_IMPROVEMENT_TO_REPEAT = 0.003  # expected, in logs
_RECORDED_RIVALS = 5

_MAX_ABLATION_SHARE = 0.2  # of all screens, that are reserved for ablations
_MIN_SCREENS_FOR_ABLATION = 3  # from this many, at least one is reserved

# A profile can mislead, so it keeps actions closed only for this first share of the screens.
_PROFILE_LED_SHARE = 1 / 3

# The first screen may give up this share of the highest h, to vary more knobs.
# The share falls to 0 at the last screen, or sooner after this many screens for each knob.
_MAX_DIVERSITY_TOLERANCE = 0.5
_DIVERSE_SCREENS_PER_KNOB = 2


class Choice(NamedTuple):
    settings: Settings
    score: Score
    rivals: tuple[Score, ...] = ()  # the runners-up
    reason: str = ""


class Chooser:
    def __init__(self, turn: Turn, surrogate: Surrogate, best: Best, screens_left: int) -> None:
        self._surrogate = surrogate
        self._grid = surrogate.grid
        self._space = surrogate.space
        self._best = best
        self._screens_left = screens_left
        screens_done = sum(trial.order.purpose == "screen" for trial in surrogate.state.trials)
        self._total_screens = screens_done + screens_left
        self._include_cold = screens_done >= _PROFILE_LED_SHARE * self._total_screens
        remaining_share = (screens_left - 1) / self._total_screens
        self._acquisition = Acquisition(turn, surrogate, best.settings, remaining_share)
        unexplored_share = max(0, 1 - screens_done / (_DIVERSE_SCREENS_PER_KNOB * len(self._grid.knobs)))
        self._diversity_tolerance = _MAX_DIVERSITY_TOLERANCE * remaining_share * unexplored_share

    def choose(self) -> Choice | None:
        """None once nothing is left to learn."""
        strategies: list[Callable[[], Choice | None]] = []
        if self._only_ablation_screens_left():
            strategies += [self._ablate, self._change_one_setting]
        strategies += [self._explore, self._try_listed_value, self._ablate, self._repeat]
        for strategy in strategies:
            if choice := strategy():
                return choice
        return None

    def _only_ablation_screens_left(self) -> bool:
        reserved = _MAX_ABLATION_SHARE * self._total_screens
        if self._total_screens >= _MIN_SCREENS_FOR_ABLATION:
            reserved = max(reserved, 1)
        return self._screens_left <= min(self._best.ablations_wanted + 1, reserved)

    def _explore(self) -> Choice | None:
        """At first, actions on cold parts of the profile are considered only if no other is worth a launch."""
        parents = self._grid.encode(self._best.ranking)
        open_slots = self._space.allowed_slots(self._include_cold)
        all_slots = self._space.allowed_slots(include_cold=True)
        attempts = [open_slots] if np.array_equal(open_slots, all_slots) else [open_slots, all_slots]
        for slots in attempts:
            candidates = Candidates(self._surrogate, slots, self.score)
            candidates.explore(parents)
            if self._any_worth_launching(candidates):
                return self._choice_among(candidates, candidates.diversified(self._diversity_tolerance))
        return None

    def _change_one_setting(self) -> Choice | None:
        """With no launch left for an ablation, change one setting: then only that setting can explain the result."""
        candidates = Candidates(self._surrogate, self._space.allowed_slots(self._include_cold), self.score)
        candidates.add_neighbours(self._grid.encode([self._best.settings])[0])
        if not self._any_worth_launching(candidates):
            return None
        return self._choice_among(candidates, candidates.best(1))

    def _try_listed_value(self) -> Choice | None:
        """Each value that the user listed gets a launch, however little the model expects of it."""
        untried = untried_values(self._surrogate)
        slots = [self._grid.slot_of[key, value] for key, values in untried.items() for value in values]
        candidates = Candidates(self._surrogate, self._space.allowed_slots(include_cold=True), self.score)
        for row in self._grid.encode([self._best.settings, {}]):
            candidates.add(self._grid.neighbours(row, slots))
        chosen = candidates.best(1)
        if not len(chosen):
            return None
        return self._choice_among(candidates, chosen, "you listed this value, and no launch has shown what it does")

    def _ablate(self) -> Choice | None:
        settings = self._best.next_ablation()
        if settings is None:
            return None
        return self._choice_of(settings, "the best so far, without settings that may do nothing")

    def _repeat(self) -> Choice | None:
        """Screens a runner-up again, since noise or a slower device can hide a gain in one launch."""
        surrogate = self._surrogate
        excluded = [{}, self._best.settings, *(trial.settings for trial in surrogate.state.pending)]
        runners_up = [settings for settings in self._best.ranking if settings not in excluded]
        if not runners_up:
            return None
        gains, deviations = surrogate.gains(runners_up, over=self._best.settings)
        # As in the knowledge gradient: how far one more noisy launch could move each estimate.
        update_deviations = deviations**2 / np.hypot(deviations, surrogate.speed.noise) + 1e-9
        improvements = expected_improvement(np.minimum(gains, 0) - 2 * surrogate.negligible_gain, update_deviations)
        if improvements.max() < _MIN_IMPROVEMENT_TO_REPEAT:
            return None
        settings = runners_up[int(improvements.argmax())]
        return self._choice_of(settings, "measured again, since noise may have hidden a gain")

    def score(self, rows: Levels) -> Floats:
        """h, except that the exploration term alone cannot make a launch worth making."""
        terms = self._acquisition.terms(rows)
        too_risky = np.maximum(terms.accuracy_risk, terms.crash_risk) > _MAX_RISK
        return np.where(terms.exploitation < MIN_SCORE, terms.exploitation, terms.h) * ~too_risky

    def _any_worth_launching(self, candidates: Candidates) -> bool:
        return bool(self.score(candidates.best(1)).max(initial=0) >= MIN_SCORE)

    def _choice_among(self, candidates: Candidates, chosen: Levels, reason: str = "") -> Choice:
        settings = self._grid.decode(chosen[0])
        leaders = map(self._grid.decode, candidates.best(1 + _RECORDED_RIVALS))
        rivals = [leader for leader in leaders if leader != settings][:_RECORDED_RIVALS]
        score, *rival_scores = self._acquisition.scores([settings, *rivals])
        return Choice(settings, score, tuple(rival_scores), reason)

    def _choice_of(self, settings: Settings, reason: str) -> Choice:
        [score] = self._acquisition.scores([settings])
        return Choice(settings, score, reason=reason)
