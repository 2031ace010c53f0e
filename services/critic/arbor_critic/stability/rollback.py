"""Rolling back a keep that fails in a later launch or under a new accuracy limit, whatever it gains."""

from collections.abc import Iterator

from arbor_critic.root_cause.constraints import exact_region
from arbor_schemas.analysis.rejudging import over_new_limit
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


def roll_back_inaccurate_keep(state: State) -> Iterator[MotionRaised]:
    """If the baseline breaks a tighter accuracy limit, moves to undo the keep at which that began.

    It forbids nothing: the keep's other settings may be harmless, and the search has the new verdicts to go by.
    """
    breach = None
    for keep in reversed(state.keeps):
        trial = over_new_limit(state, state.nodes[keep].settings)
        if trial is None:
            break
        breach = keep, trial
    if breach is None:
        return
    keep, trial = breach
    # The same settings may have been screened under another node, and a motion can cite only the keep's own trials.
    own = [other for other in state.trials if other.order.node == keep and other.order.probe and other.is_evidence]
    cited = [other.id for other in own if other.blames_change] or [other.id for other in own]
    yield MotionRaised(
        motion=len(state.motions),
        rollback=keep,
        evidence=tuple(cited),
        reproduce=cited[-1],
        reason=f"it breaks the new limit in trial {trial.id}: {trial.problem_text}",
    )
