"""What the launches so far have shown of each configuration."""

import math
from functools import cached_property

from arbor_schemas.analysis import faults
from arbor_schemas.analysis.evidence import measured
from arbor_schemas.analysis.metrics import divergence
from arbor_schemas.settings import Settings
from arbor_schemas.state import Comparison, State, Trial

_BORDER = 0.2  # of the limit on KL, within which probes of one configuration can fall on either side


class History:
    def __init__(self, state: State, strict: bool = False) -> None:
        """With `strict`, only a launch that ran the sweep and the task clears its settings of harm."""
        self._state, self._strict = state, strict
        self._excused = faults.excused(state)
        self.measured = [trial for trial in state.trials if measured(trial)]

    @cached_property
    def launched(self) -> list[Settings]:
        """Those that there is no use in screening again."""
        trials = (t for t in self._state.trials if t.id not in self._excused)
        return [{}, *(t.settings for t in trials if t.pending or t.stands or self._given_up(t))]

    @cached_property
    def served(self) -> list[Settings]:
        return [{}, *(at_work(trial) for trial in self._state.trials if faults.served(trial))]

    @cached_property
    def crashed(self) -> list[Settings]:
        """Or could not be measured, through no lack of time."""
        trials = [trial for trial in self._state.trials if trial.id not in self._excused]
        crashed = [t for t in trials if t.verdict == "crashed" and faults.blamed(self._state, t)]
        unmeasurable = [t for t in trials if self._given_up(t) and t.review and "budget" not in t.rules]
        unconfirmable = [self._state.nodes[c.node].settings for c in self._state.comparisons if self._spoils(c)]
        return _distinct([trial.settings for trial in crashed + unmeasurable] + unconfirmable)

    @cached_property
    def refused(self) -> list[Settings]:
        state = self._state
        harmful = [t.settings for t in state.trials if t.verdict == "harmful" and faults.blamed(state, t)]
        vetoed = [state.nodes[comparison.node].settings for comparison in state.comparisons if comparison.refused]
        return _distinct(harmful + vetoed)

    @cached_property
    def harmless(self) -> list[Settings]:
        probed = [t for t in self.measured if t.measurement and t.measurement.probe and t.settings not in self.refused]
        if any(t.verdict == "harmful" and self._borderline(t) for t in self._state.trials):  # so a pass takes luck
            probed = [t for t in probed if not self._borderline(t) or t.order.node == self._state.baseline]
        return [{}, *(at_work(trial) for trial in probed if trial.order.thorough or not self._strict)]

    @cached_property
    def sound(self) -> list[Settings]:
        """The baseline, and then those that were measured and have never failed."""
        state, failed = self._state, self.crashed + self.refused
        effective = (trial.settings for trial in self.measured if trial.settings == at_work(trial))
        sound = [settings for settings in _distinct(list(effective)) if settings not in failed]
        return _distinct([state.nodes[state.baseline].settings, *(s for s in sound if not state.forbids(s))])

    def suspects(self, settings: Settings) -> Settings:
        """Of a configuration that failed. A constraint that rests on its failure clears the settings that it omits."""
        state = self._state
        for motion in state.motions:
            cited = any(state.trials[number].settings == settings for number in motion.event.evidence)
            if cited and motion.status == "accepted" and motion.event.region:
                named = {condition.key for condition in motion.event.region}
                return {key: value for key, value in settings.items() if key in named}
        return settings

    def _borderline(self, trial: Trial) -> bool:
        kl = trial.measurement and trial.measurement.probe and divergence(trial.measurement.probe)
        return bool(kl and math.isclose(kl, self._state.spec.goal.accuracy.max_kl, rel_tol=_BORDER))

    def _given_up(self, trial: Trial) -> bool:
        """A screen that could not be believed, of a node that was closed without one that could."""
        if trial.verdict != "faulty" or trial.order.purpose != "screen" or trial.id < self._state.watched_from:
            return False
        closed = self._state.nodes[trial.order.node].outcome == "reverted"
        return closed and trial.order.node not in self._judged_nodes

    def _spoils(self, comparison: Comparison) -> bool:
        """Its candidate's launches could never be believed, and the node was closed for that."""
        state = self._state
        own = [state.trials[n] for n in comparison.trials if state.trials[n].order.node == comparison.node]
        recent = [trial.verdict for trial in own if trial.id >= state.watched_from]
        closed = state.nodes[comparison.node].outcome == "reverted"
        return closed and "sound" not in recent and recent.count("faulty") > 1

    @cached_property
    def _judged_nodes(self) -> set[int]:
        return {trial.order.node for trial in self._state.trials if trial.stands}


def at_work(trial: Trial) -> Settings:
    inert = trial.review.inert if trial.review else ()
    return {key: value for key, value in trial.settings.items() if key not in inert}


def _distinct(configurations: list[Settings]) -> list[Settings]:
    return list({frozenset(settings.items()): settings for settings in configurations}.values())
