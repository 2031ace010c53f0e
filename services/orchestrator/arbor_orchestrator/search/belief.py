"""What the launches so far suggest: each configuration's gain and risks. It steers the search and proves nothing."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from arbor_orchestrator.proof.planning import Outlook
from arbor_orchestrator.search.gaussian_process import GaussianProcess
from arbor_orchestrator.search.grid import Floats, Levels
from arbor_orchestrator.search.history import History, at_work
from arbor_orchestrator.search.risk import Outcomes, Risk
from arbor_orchestrator.search.space import Space
from arbor_orchestrator.search.speed import Data, Launch, fit
from arbor_schemas.actions import Action
from arbor_schemas.analysis.evidence import log_score
from arbor_schemas.lessons import Observation, Prior
from arbor_schemas.settings import Settings, Value
from arbor_schemas.state import State, Trial

LIKELY = 0.5  # a risk from which a configuration is expected to fail
_GUILTY = 0.7  # the chance that a value fails by itself, from which it is blamed
_NEGLIGIBLE, _NEGLIGIBLE_NOISES = 0.005, 0.3  # in logs, or in deviations of the noise if that is more
_UNKNOWN_SHARE = 0.5  # of the time, for a target that no profile shows
_UNKNOWN_RISK = 0.01  # of a prerequisite, which no action describes
_INHERITED = 0.9  # of the blame that the very same server laid in another campaign


class Belief:
    def __init__(self, state: State, strict: bool = False) -> None:
        self.state, self.space, self.history = state, Space(state), History(state, strict)
        self.grid = self.space.grid
        recalled = state.recalled
        observations = recalled.observations if recalled else ()
        self._similar = [seen for seen in observations if self._spans(seen.settings)]
        self._trust = max(recalled.sources.values(), default=0) if recalled and self._similar else 0

    def _spans(self, settings: Settings) -> bool:
        return all(setting in self.grid.slot_of for setting in self.state.changes(settings).items())

    @cached_property
    def speed(self) -> GaussianProcess:
        sound = [seen for seen in self._similar if seen.outcome == "sound"]
        rows = self.grid.levels([seen.settings for seen in sound]).tolist()
        similar = tuple(Launch(tuple(row), seen.gain) for row, seen in zip(rows, sound, strict=True))
        covered = {setting for seen in sound for setting in seen.settings.items()}
        expected = tuple(self._expected(*setting, setting in covered) for setting in self.grid.slots)
        return fit(Data(self.grid, self.launches(self.history.measured), expected, similar, self._trust))

    def launches(self, trials: Sequence[Trial]) -> tuple[Launch, ...]:
        rows = self.grid.levels([at_work(trial) for trial in trials]).tolist()
        places = sorted({trial.devices for trial in trials})
        return tuple(
            Launch(tuple(row), log_score(self.state, trial), places.index(trial.devices))
            for row, trial in zip(rows, trials, strict=True)
        )

    def _expected(self, key: str, value: Value, covered: bool) -> float:
        """In logs: the action's speed-up on its target's share of the time, and what similar campaigns measured.

        For a value that is `covered`, the similar campaign's launches speak for themselves.
        """
        action, prior = self.space.action(key, value), self.space.priors.get((key, value))
        if action is None:
            return 0
        share = self.space.share(action)
        if share is None:
            share = _UNKNOWN_SHARE if action.target else 1
        own = math.log1p(share * action.speedup)
        if covered:
            return (1 - self._trust) * own
        return own + prior.trust * (prior.gain - own) if prior else own

    @cached_property
    def contenders(self) -> list[Settings]:
        """Those that could be handed back. One that passed the accuracy check by luck would probably fail the next."""
        baseline, *others = self.history.sound
        risks = self.refusals.of(self.grid.levels(others))
        return [baseline, *(settings for settings, risk in zip(others, risks, strict=True) if risk < LIKELY)]

    @property
    def negligible(self) -> float:
        """A log gain that is not worth a setting."""
        return max(_NEGLIGIBLE, _NEGLIGIBLE_NOISES * self.speed.noise)

    def penalty(self, rows: Levels) -> Floats:
        """The search raises the log gain less this, so that it sheds the settings that do nothing."""
        penalty: Floats = self.negligible * np.count_nonzero(rows, axis=1)
        return penalty

    def gain(self, configurations: Sequence[Settings], over: Settings) -> tuple[Floats, Floats]:
        """Mean and deviation of each one's log gain. A large gain comes out too small, since the scores are warped."""
        return self.speed.difference(self.grid.levels(configurations), self.grid.levels([over]))

    def outlook(self, settings: Settings) -> Outlook:
        baseline = self.state.nodes[self.state.baseline].settings
        losses, deviations = self.gain([baseline, {}], over=settings)
        return Outlook(settings, -losses[0], -losses[1], deviations[0], self.speed.noise)

    @cached_property
    def crashes(self) -> Risk:
        own = self._outcomes(self.history.served, self.history.crashed)
        return self._risk(lambda source: source.crash_risk, own, "crashed")

    @cached_property
    def refusals(self) -> Risk:
        own = self._outcomes(self.history.harmless, self.history.refused)
        return self._risk(lambda source: source.accuracy_risk, own, "harmful")

    def _outcomes(self, clean: list[Settings], failed: list[Settings]) -> Outcomes:
        suspects = [self.history.suspects(settings) for settings in failed]
        return Outcomes(self.grid.levels(clean), self.grid.levels(suspects))

    def culprits(self, failed: Settings, risk: Risk) -> Settings:
        """The settings that are themselves to blame for a failure, and not only its company."""
        suspects, guilt = self.state.changes(self.history.suspects(failed)), risk.alone()
        if len(suspects) == 1:
            return suspects
        return {key: value for key, value in suspects.items() if guilt[self.grid.slot_of[key, value]] > _GUILTY}

    def _risk(self, chance: Callable[[Action | Prior], float], own: Outcomes, outcome: str) -> Risk:
        values = []
        for setting in self.grid.slots:
            action, prior = self.space.action(*setting), self.space.priors.get(setting)
            values.append(max(chance(action) if action else _UNKNOWN_RISK, chance(prior) if prior else 0))
        risk = Risk.prior(self.grid, np.array(values))
        if self._similar:
            theirs = Outcomes(self._rows_of("sound", self._similar), self._rows_of(outcome, self._similar))
            risk = risk.blended(risk.given(theirs), _INHERITED * math.sqrt(self._trust))
        return risk.given(own, self._categories)

    def _rows_of(self, outcome: str, observations: list[Observation]) -> Levels:
        return self.grid.levels([seen.settings for seen in observations if seen.outcome == outcome])

    @cached_property
    def _categories(self) -> Levels:
        actions = (self.space.action(*setting) for setting in self.grid.slots)
        return np.unique([action.category if action else "" for action in actions], return_inverse=True)[1]
