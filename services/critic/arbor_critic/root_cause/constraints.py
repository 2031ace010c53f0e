"""Regions to forbid. The Critic moves only against a fault that will recur, and whose culprit is known."""

from collections.abc import Iterator
from dataclasses import replace

from arbor_critic.root_cause.suspects import Suspects, find_suspects, new_settings
from arbor_schemas.analysis.evidence import is_sound_measurement
from arbor_schemas.analysis.faults import crashes_caused_by_host
from arbor_schemas.analysis.metrics import kl_divergence
from arbor_schemas.events import MotionRaised, MotionWithdrawn
from arbor_schemas.settings import Condition, Region, Settings, as_number, in_region
from arbor_schemas.state import State, Trial

ERRATIC_CAUSES = {"hang", "kernel_fault", "communication", "unknown"}  # may have nothing to do with the change
_MAX_REGION_SETTINGS = 4  # the search would never return to a narrower region
_MIN_CRASHES = 3  # before a setting that the engine does not name is forbidden
_CLEAR_KL_EXCESS = 2  # times the limit; a smaller excess may be the sum of several changes


def forbid_region(state: State, trial: Trial) -> Iterator[MotionRaised]:
    """Moves to forbid the settings that made a screen crash or do harm, if they are known."""
    assert trial.review is not None
    if not trial.blames_change or trial.order.purpose != "screen" or trial.broken_rules & ERRATIC_CAUSES:
        return
    suspects = find_suspects(state, trial)
    if suspects is None or _is_marginal_accuracy_loss(state, trial):
        return
    evidence = [trial]
    if trial.verdict == "crashed" and not suspects.named_by_engine:
        # The one new setting may have failed only in combination with the others, so wait for more crashes.
        suspects = replace(suspects, settings=new_settings(state, trial))
        evidence = _similar_crashes(state, trial, suspects.settings)
        if len(evidence) < _MIN_CRASHES:
            return
    if len(suspects.settings) > _MAX_REGION_SETTINGS:
        return
    region = _widest_region(suspects)
    worked = (state.effective(other.settings) for other in state.trials if is_sound_measurement(other))
    if any(in_region(region, settings) for settings in worked):
        region = exact_region(suspects.settings)
    yield MotionRaised(
        motion=len(state.motions),
        region=region,
        evidence=tuple(other.id for other in evidence),
        reproduce=trial.id,
        reason=trial.review.findings[0].detail,
    )


def _similar_crashes(state: State, trial: Trial, settings: Settings) -> list[Trial]:
    """The launches with these settings that crashed as `trial` did, unless the host was at fault."""
    host_crashes = crashes_caused_by_host(state)
    crashes = (other for other in state.trials if other.verdict == "crashed" and other.id not in host_crashes)
    return [
        other
        for other in crashes
        if other.broken_rules == trial.broken_rules and settings.items() <= other.settings.items()
    ]


def _is_marginal_accuracy_loss(state: State, trial: Trial) -> bool:
    probe = trial.measurement.probe if trial.measurement else None
    if probe is None or trial.broken_rules != {"accuracy"} or len(trial.settings) < 2:
        return False
    kl = kl_divergence(probe)
    return kl is not None and kl < _CLEAR_KL_EXCESS * state.spec.goal.accuracy.max_kl


def exact_region(settings: Settings) -> Region:
    """The configurations that have exactly these values."""
    return tuple(Condition(key=key, operator="=", value=value) for key, value in settings.items())


def _widest_region(suspects: Suspects) -> Region:
    """The suspects' values, and all the values that would fail for the same reason."""
    region = []
    for key, value in suspects.settings.items():
        is_positive = (as_number(value) or 0) > 0  # engines take 0 and -1 to mean "choose for me"
        if key in suspects.unknown:
            region.append(Condition(key=key, operator="!=", value=False))
        elif key in suspects.too_large and suspects.maximum:
            region.append(Condition(key=key, operator=">", value=suspects.maximum))
        elif key in suspects.too_large and is_positive:
            region.append(Condition(key=key, operator=">=", value=value))
        elif key in suspects.too_small and is_positive:
            region.append(Condition(key=key, operator=">", value="0"))
            region.append(Condition(key=key, operator="<=", value=value))
        else:
            region.append(Condition(key=key, operator="=", value=value))
    return tuple(region)


def lift_constraints(state: State) -> Iterator[MotionWithdrawn]:
    """Lifts each constraint whose evidence has all turned out to be the host's fault, or to be within a new limit."""
    cleared = {trial.id for trial in state.trials if trial.rejudged and trial.verdict == "sound"}
    host_crashes = crashes_caused_by_host(state)
    for motion in state.motions:
        if motion.status == "accepted" and motion.event.region and host_crashes.issuperset(motion.event.evidence):
            yield MotionWithdrawn(motion=motion.event.motion, reason="the host was at fault: the original failed too")
        elif (motion.undecided or motion.status == "accepted") and cleared.issuperset(motion.event.evidence):
            yield MotionWithdrawn(motion=motion.event.motion, reason="its evidence is within the new accuracy limit")
