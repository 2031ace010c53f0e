"""Rolling back a keep that fails in a later launch, whatever it gains."""

from collections.abc import Iterator

from arbor_critic.root_cause.constraints import exact_region
from arbor_schemas.events import MotionRaised
from arbor_schemas.state import ROOT, State, Trial


def roll_back_unstable_keep(state: State, trial: Trial) -> Iterator[MotionRaised]:
    """If a launch of the baseline has crashed or done harm, moves to undo the last keep and forbid what it added."""
    kept = state.nodes[state.baseline]
    if kept.id == ROOT or trial.settings != kept.settings or not trial.blames_change:
        return
    assert trial.review is not None
    previous = state.nodes[state.keeps[-2] if len(state.keeps) > 1 else ROOT]
    added = {key: value for key, value in kept.settings.items() if previous.settings.get(key) != value}
    launches = [other for other in state.trials if other.order.node == kept.id and other.settings == kept.settings]
    yield MotionRaised(
        motion=len(state.motions),
        region=exact_region(added),
        rollback=kept.id,
        evidence=tuple(launch.id for launch in launches if launch.blames_change),
        reproduce=trial.id,
        reason=f"the kept change is unstable: {trial.review.findings[0].detail}",
    )
