"""Regions to forbid. The Critic moves only against a fault that will recur, and whose culprit is known."""

from collections.abc import Iterator
from dataclasses import replace

from arbor_critic.root_cause.suspects import Suspects, suspects, untried
from arbor_schemas.analysis.evidence import measured
from arbor_schemas.analysis.faults import excused
from arbor_schemas.analysis.metrics import divergence
from arbor_schemas.events import MotionRaised, MotionWithdrawn
from arbor_schemas.settings import Condition, Region, Settings, inside, number
from arbor_schemas.state import State, Trial

ERRATIC = {"hang", "kernel_fault", "communication", "unknown"}  # causes that may lie elsewhere than in the change
_NARROWEST = 4  # settings in a region; a narrower one would never be met again
_REPEATS = 3  # crashes that convict a setting which the engine does not name
_CLEAR = 2  # times the limit on KL; a smaller excess may be the sum of several changes


def forbid(state: State, trial: Trial) -> Iterator[MotionRaised]:
    assert trial.review is not None
    if not trial.condemned or trial.order.purpose != "screen" or trial.rules & ERRATIC:
        return
    found = suspects(state, trial)
    evidence: tuple[Trial, ...] = (trial,)
    if found is None or _marginal(state, trial):
        return
    if trial.verdict == "crashed" and not found.named:
        found, evidence = _repeat_offender(state, trial, found)
        if len(evidence) < _REPEATS:
            return
    if len(found.settings) > _NARROWEST:
        return
    worked = [state.effective(t.settings) for t in state.trials if measured(t)]
    region = _widened(found)
    if any(inside(region, settings) for settings in worked):
        region = exactly(found.settings)
    yield MotionRaised(
        motion=len(state.motions),
        region=region,
        evidence=tuple(t.id for t in evidence),
        reproduce=trial.id,
        reason=trial.review.findings[0].detail,
    )


def _repeat_offender(state: State, trial: Trial, found: Suspects) -> tuple[Suspects, tuple[Trial, ...]]:
    """The launch's one new setting, and the crashes that it was in. It may have failed only in that company."""
    new, void = untried(state, trial), excused(state)
    alike = (t for t in state.trials if t.verdict == "crashed" and t.rules == trial.rules and t.id not in void)
    return replace(found, settings=new), tuple(t for t in alike if new.items() <= t.settings.items())


def _marginal(state: State, trial: Trial) -> bool:
    kl = divergence(trial.measurement.probe) if trial.measurement and trial.measurement.probe else None
    slight = kl is not None and kl < _CLEAR * state.spec.goal.accuracy.max_kl
    return trial.rules == {"accuracy"} and slight and len(trial.settings) > 1


def exactly(settings: Settings) -> Region:
    return tuple(Condition(key=key, operator="=", value=value) for key, value in settings.items())


def _widened(found: Suspects) -> Region:
    region = []
    for key, value in found.settings.items():
        if key in found.unknown:
            region += [Condition(key=key, operator="!=", value=False)]
        elif key in found.large and found.most:
            region += [Condition(key=key, operator=">", value=found.most)]
        elif key in found.large and (number(value) or 0) > 0:
            region += [Condition(key=key, operator=">=", value=value)]
        elif key in found.small and (number(value) or 0) > 0:  # 0 and -1 mean "choose for me"
            region += [Condition(key=key, operator=">", value="0"), Condition(key=key, operator="<=", value=value)]
        else:
            region += exactly({key: value})
    return tuple(region)


def lift(state: State) -> Iterator[MotionWithdrawn]:
    """A constraint falls with its evidence."""
    void = excused(state)
    for motion in state.motions:
        if motion.status == "accepted" and motion.event.region and void.issuperset(motion.event.evidence):
            yield MotionWithdrawn(motion=motion.event.motion, reason="the host was at fault: the original failed too")
