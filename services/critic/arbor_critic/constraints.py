"""Regions to forbid. The Critic moves only against a fault that will recur, and whose culprit is known."""

from collections.abc import Iterator

from arbor_critic.suspects import Suspects, suspects
from arbor_schemas.events import MotionRaised, MotionWithdrawn
from arbor_schemas.evidence import measured
from arbor_schemas.faults import excused
from arbor_schemas.metrics import divergence
from arbor_schemas.settings import Condition, Region, Settings, inside, number
from arbor_schemas.state import State, Trial

ERRATIC = {"hang", "kernel_fault", "communication", "unknown"}  # causes that may lie elsewhere than in the change
_NARROWEST = 4  # settings in a region; a narrower one would never be met again
_CLEAR = 2  # times the limit on KL; a smaller excess may be the sum of several changes


def forbid(state: State, trial: Trial) -> Iterator[MotionRaised]:
    assert trial.review is not None
    if not trial.condemned or trial.order.purpose != "screen" or trial.rules & ERRATIC:
        return
    if not _marginal(state, trial) and (found := suspects(state, trial)) and len(found.settings) <= _NARROWEST:
        worked = [state.effective(t.settings) for t in state.trials if measured(t)]
        region = _widened(found)
        if any(inside(region, settings) for settings in worked):
            region = exactly(found.settings)
        reason = trial.review.findings[0].detail
        yield MotionRaised(
            motion=len(state.motions), region=region, evidence=(trial.id,), reproduce=trial.id, reason=reason
        )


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
