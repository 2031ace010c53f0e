"""Regions to forbid: the Critic moves only when a fault has one possible culprit."""

from arbor_schemas.events import MotionRaised
from arbor_schemas.settings import Condition
from arbor_schemas.state import State, Trial


def motions(state: State, trial: Trial) -> list[MotionRaised]:
    assert trial.review is not None
    if trial.verdict not in ("crashed", "harmful") or trial.order.purpose != "screen":
        return []
    clean = [t for t in state.trials if t.verdict == "sound" and t.measurement and t.measurement.probe]
    suspects = [item for item in trial.settings.items() if not any(item in t.settings.items() for t in clean)]
    if len(suspects) != 1 or any(trial.id in motion.event.evidence for motion in state.motions):
        return []
    region = tuple(Condition(key=key, operator="=", value=value) for key, value in suspects)
    reason = trial.review.findings[0].detail
    return [
        MotionRaised(motion=len(state.motions), region=region, evidence=(trial.id,), reproduce=trial.id, reason=reason)
    ]
