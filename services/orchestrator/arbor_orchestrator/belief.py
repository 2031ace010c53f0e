"""What the launches so far suggest: each configuration's gain and risks. It steers the search and proves nothing."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from arbor_orchestrator.planning import Outlook
from arbor_orchestrator.risk import Risk
from arbor_orchestrator.space import Space
from arbor_orchestrator.surrogate import Dimension, Floats, Surrogate
from arbor_schemas import faults
from arbor_schemas.evidence import log_score, measured
from arbor_schemas.metrics import divergence
from arbor_schemas.settings import Settings
from arbor_schemas.state import State, Trial

TRIFLE = 0.01  # a log gain that is not worth a launch to find, nor a setting to have
_MEMORY = 150  # launches; the fit is cubic in them
_ABYSS = 3.0  # in logs under the best: how much worse than that says nothing more
_BORDER = 0.2  # of the limit on KL, within which probes of one configuration can fall on either side
_MISLED = 3.0  # log odds against knowledge at which it is set aside, its failures too


class Belief:
    def __init__(self, state: State, strict: bool = False, priors: bool = True) -> None:
        self.state, self._strict = state, strict
        self.space, self._surrogate = _fit(state, priors)
        if state.recalled and state.recalled.priors:
            space, surrogate = _fit(state.but(recalled=None), priors)
            if surrogate.likelihood > self._surrogate.likelihood + _MISLED:
                self.space, self._surrogate = space, surrogate
        self.noise = self._surrogate.noise
        self.awaited = [self.space.plain(trial.settings) for trial in state.pending]
        if self.awaited:
            self._surrogate = self._surrogate.awaiting(self.space.levels(self.awaited))

    def gain(self, configurations: Sequence[Settings], over: Settings) -> tuple[Floats, Floats]:
        """Mean and variance of each one's log gain."""
        return self._surrogate.gain(self.space.levels(configurations), self.space.levels([over]))

    def worth(self, configurations: Sequence[Settings], over: Settings) -> tuple[Floats, Floats]:
        """As `gain`, less a little for each setting: of two equals, the shorter command is better."""
        mean, variance = self.gain(configurations, over)
        return mean - TRIFLE * (np.array([len(c) for c in configurations]) - len(over)), variance

    def news(self, launches: Sequence[Settings], about: Sequence[Settings], over: Settings) -> Floats:
        """How far each launch would move each of those gains, for each deviation of surprise in its reading."""
        return self._surrogate.news(*map(self.space.levels, (launches, about, [over])))

    def outlook(self, node: int) -> Outlook:
        nodes = self.state.nodes
        own, baseline = self.gain([nodes[node].settings, nodes[self.state.baseline].settings], over={})[0]
        return Outlook(node, float(own - baseline), float(own), self.noise)

    @cached_property
    def crashes(self) -> Risk:
        trials, excused = self.state.trials, faults.excused(self.state)
        ran = [_at_work(trial) for trial in trials if faults.served(trial)]
        lost = [t.settings for t in trials if (t.verdict == "crashed" and t.id not in excused) or self._unmeasurable(t)]
        return Risk(self.space, lambda source: source.crash_risk, ran, self._narrowed(lost))

    @cached_property
    def refusals(self) -> Risk:
        state = self.state
        refused = [trial.settings for trial in state.trials if trial.verdict == "harmful"]
        refused += [state.nodes[comparison.node].settings for comparison in state.comparisons if comparison.refused]
        probed = [t for t in state.trials if measured(t) and t.measurement and t.measurement.probe]
        if any(trial.verdict == "harmful" and self._borderline(trial) for trial in state.trials):  # so it takes luck
            probed = [t for t in probed if not self._borderline(t) or t.order.node == state.baseline]
        passed = [_at_work(t) for t in probed if t.settings not in refused and (t.order.thorough or not self._strict)]
        return Risk(self.space, lambda source: source.accuracy_risk, passed, self._narrowed(refused))

    def _borderline(self, trial: Trial) -> bool:
        kl = trial.measurement and trial.measurement.probe and divergence(trial.measurement.probe)
        return bool(kl and math.isclose(kl, self.state.spec.goal.accuracy.max_kl, rel_tol=_BORDER))

    def _narrowed(self, failures: list[Settings]) -> list[Settings]:
        """A constraint explains a failure, and clears the other settings in it. A missing prerequisite clears all."""
        narrowed, prerequisites = [], {(action.key, key) for action in self.space.actions for key in action.needs}
        for settings in failures:
            motion = self.state.forbids(settings)
            keys = {condition.key for condition in motion.event.region} if motion else set(settings)
            if not (motion and any({key, needed} <= keys for key, needed in prerequisites)):
                narrowed.append({key: value for key, value in settings.items() if key in keys})
        return narrowed

    def _unmeasurable(self, trial: Trial) -> bool:
        """The search gave up on it; that must not be forgotten, or it would be chosen again."""
        if trial.verdict != "faulty" or self.state.nodes[trial.order.node].outcome != "reverted":
            return False
        if trial.id < self.state.watched_from or trial.order.purpose != "screen":
            return False
        return not any(other.stands and other.order.node == trial.order.node for other in self.state.trials)


def _at_work(trial: Trial) -> Settings:
    inert = trial.review.inert if trial.review else ()
    return {key: value for key, value in trial.settings.items() if key not in inert}


def _fit(state: State, priors: bool) -> tuple[Space, Surrogate]:
    space, trials = Space(state), [trial for trial in state.trials if measured(trial)][-_MEMORY:]
    levels = space.levels([_at_work(trial) for trial in trials])
    logs = tuple(log_score(state, trial) for trial in trials)
    places = sorted({trial.devices for trial in trials})
    hosts = tuple(places.index(trial.devices) for trial in trials)
    return space, _surrogate(space.dimensions(priors), tuple(map(tuple, levels.tolist())), logs, hosts)


@lru_cache(maxsize=8)  # several decisions follow each launch
def _surrogate(
    dimensions: tuple[Dimension, ...],
    levels: tuple[tuple[int, ...], ...],
    logs: tuple[float, ...],
    hosts: tuple[int, ...],
) -> Surrogate:
    floored = np.maximum(logs, max(logs) - _ABYSS)
    return Surrogate(dimensions, np.array(levels, dtype=np.intp), floored, np.array(hosts, dtype=np.intp))
