"""The configurations launched so far, sorted by outcome."""

import math
from functools import cached_property

from arbor_schemas.analysis import faults
from arbor_schemas.analysis.evidence import is_sound_measurement
from arbor_schemas.analysis.metrics import kl_divergence
from arbor_schemas.analysis.restrictions import Restrictions
from arbor_schemas.settings import Settings, Value
from arbor_schemas.state import Comparison, State, Trial

_BORDERLINE_SHARE = 0.2  # of the limit on KL; this close to it, one configuration can both pass and fail


class History:
    def __init__(self, state: State, thorough_screens: bool = False) -> None:
        """With `thorough_screens`, only a launch that ran the sweep and the accuracy task counts as accurate."""
        self._state = state
        self._thorough_screens = thorough_screens
        excused = faults.crashes_caused_by_host(state)
        self._unexcused = [trial for trial in state.trials if trial.id not in excused]
        self.measured = [trial for trial in state.trials if is_sound_measurement(trial)]

    @cached_property
    def launched(self) -> list[Settings]:
        """The configurations that need no further screen."""
        trials = [
            trial for trial in self._unexcused if trial.pending or trial.is_evidence or self._was_abandoned(trial)
        ]
        return [{}, *(trial.settings for trial in trials)]

    @cached_property
    def served(self) -> list[Settings]:
        """The configurations that started and answered requests."""
        return [{}, *(active_settings(trial) for trial in self._state.trials if faults.server_answered(trial))]

    @cached_property
    def crashed(self) -> list[Settings]:
        """The configurations that crashed, or that never gave a valid measurement though they had the time."""
        state = self._state
        crashed = [
            trial for trial in self._unexcused if trial.verdict == "crashed" and faults.is_still_blamed(state, trial)
        ]
        abandoned = [trial for trial in self._unexcused if self._was_abandoned(trial)]
        unmeasurable = [trial for trial in abandoned if trial.review and "budget" not in trial.broken_rules]
        unconfirmable = [state.nodes[c.node].settings for c in state.comparisons if self._was_unconfirmable(c)]
        return _distinct([trial.settings for trial in crashed + unmeasurable] + unconfirmable)

    @cached_property
    def refused(self) -> list[Settings]:
        """The configurations that the Critic found harmful, or refused to keep."""
        state = self._state
        harmful = [
            trial for trial in state.trials if trial.verdict == "harmful" and faults.is_still_blamed(state, trial)
        ]
        vetoed = [state.nodes[comparison.node].settings for comparison in state.comparisons if comparison.refused]
        return _distinct([trial.settings for trial in harmful] + vetoed)

    @cached_property
    def accurate(self) -> list[Settings]:
        """The configurations that passed the accuracy checks."""
        state = self._state
        probed = [trial for trial in self.measured if trial.measurement and trial.measurement.probe]
        refused = set(map(_key, self.refused))
        passed = [trial for trial in probed if _key(trial.settings) not in refused]
        # Once a launch has failed near the limit, a pass near the limit may be luck.
        if any(trial.verdict == "harmful" and self._is_borderline(trial) for trial in state.trials):
            passed = [trial for trial in passed if not self._is_borderline(trial) or trial.order.node == state.baseline]
        if self._thorough_screens:
            passed = [trial for trial in passed if trial.order.thorough]
        return [{}, *map(active_settings, passed)]

    @cached_property
    def never_failed(self) -> list[Settings]:
        """The baseline, and then the configurations that were measured, have never failed, and are not forbidden."""
        state = self._state
        failed = set(map(_key, self.crashed + self.refused))
        fully_active = _distinct(
            [trial.settings for trial in self.measured if trial.settings == active_settings(trial)]
        )
        usable = [
            settings for settings in fully_active if _key(settings) not in failed and not state.is_ruled_out(settings)
        ]
        restrictions = Restrictions(state)
        permitted = [
            settings
            for settings in usable
            if not any(violation.is_harm for violation in restrictions.violations(settings))
        ]
        return _distinct([state.nodes[state.baseline].settings, *permitted])

    def suspects(self, failed: Settings) -> Settings:
        """The settings that may have caused a failure. A constraint that cites the failure narrows them to its own."""
        state = self._state
        for motion in state.motions:
            cites_failure = any(state.trials[number].settings == failed for number in motion.event.evidence)
            if cites_failure and motion.status == "accepted" and motion.event.region:
                constrained = {condition.key for condition in motion.event.region}
                return {key: value for key, value in failed.items() if key in constrained}
        return failed

    def _is_borderline(self, trial: Trial) -> bool:
        if not trial.measurement or not trial.measurement.probe:
            return False
        kl = kl_divergence(trial.measurement.probe)
        if not kl:
            return False
        return math.isclose(kl, self._state.spec.goal.accuracy.max_kl, rel_tol=_BORDERLINE_SHARE)

    def _was_abandoned(self, trial: Trial) -> bool:
        """Whether this is an invalid screen, of a node that was reverted without ever getting a valid launch."""
        if (
            trial.verdict != "faulty"
            or trial.order.purpose != "screen"
            or trial.id < self._state.first_trial_since_pause
        ):
            return False
        node = trial.order.node
        reverted = self._state.nodes[node].outcome == "reverted"
        return reverted and (node not in self._nodes_with_valid_launch or node in self._nodes_that_stall_the_host)

    def _was_unconfirmable(self, comparison: Comparison) -> bool:
        """Whether the candidate was reverted after several invalid launches in this comparison, and no sound one."""
        state = self._state
        recent = [state.trials[number] for number in comparison.trials if number >= state.first_trial_since_pause]
        verdicts = [trial.verdict for trial in recent if trial.order.node == comparison.node]
        reverted = state.nodes[comparison.node].outcome == "reverted"
        return reverted and "sound" not in verdicts and verdicts.count("faulty") > 1

    @cached_property
    def _nodes_with_valid_launch(self) -> set[int]:
        """A control counts, so that a failure which was blamed on the host is tried again."""
        return {trial.order.node for trial in self._state.trials if trial.is_evidence}

    @cached_property
    def _nodes_that_stall_the_host(self) -> set[int]:
        """Those that were given up after stalls, as if by making the host swap. A single one may have had bad luck."""
        state = self._state
        screens = [trial for trial in state.trials[state.first_trial_since_pause :] if trial.order.purpose == "screen"]
        stalled = {
            trial.order.node for trial in screens if trial.measurement and trial.measurement.telemetry.stalled_seconds
        }
        measured = {trial.order.node for trial in screens if trial.is_evidence}
        given_up = {node for node in stalled - measured if state.nodes[node].outcome == "reverted"}
        return given_up if len(given_up) > 1 else set()


def active_settings(trial: Trial) -> Settings:
    """The trial's settings, without those that the Critic found to have had no effect on the server."""
    inert = trial.review.inert if trial.review else ()
    return {key: value for key, value in trial.settings.items() if key not in inert}


def _distinct(configurations: list[Settings]) -> list[Settings]:
    return list({_key(settings): settings for settings in configurations}.values())


def _key(settings: Settings) -> frozenset[tuple[str, Value]]:
    return frozenset(settings.items())
