"""The Orchestrator's answers to the Critic: its motions (to forbid a region, or roll back a keep) and its checks."""

from arbor_orchestrator.proof import planning
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.analysis.evidence import is_sound_measurement
from arbor_schemas.analysis.rejudging import over_new_limit
from arbor_schemas.events import CheckRequested, Event, MotionAccepted, MotionDisputed
from arbor_schemas.settings import Region, in_region
from arbor_schemas.state import Motion, State, Trial

_MAX_ATTEMPTS = 2  # to get a valid launch, for one reproduction or check


def answer_motion(turn: Turn) -> Decision | None:
    motion = next((motion for motion in turn.state.motions if motion.undecided), None)
    if motion is None:
        return None
    if any(trial.order.motion == motion.event.motion for trial in turn.state.pending):
        return WAIT
    if motion.status == "open":
        return [_accept_or_dispute(turn, motion)]
    return [_reproduce_or_accept(turn, motion)]


def order_check(turn: Turn) -> Decision | None:
    """The latest check goes first, since the Critic asked for it knowing the answers to the earlier ones."""
    state = turn.state
    if any(trial.order.purpose == "check" for trial in state.pending):
        return WAIT
    check = next((check for check in reversed(state.checks) if _needs_launch(turn, check)), None)
    if check is None or state.stop:
        return None
    proof_cost = planning.min_proof_cost(turn, state.nodes[state.baseline].settings)
    check_cost = planning.Cost(1, turn.launch_seconds(state.check_settings(check)))
    if not turn.affords(*proof_cost.plus(check_cost)):
        return None
    failed = state.trials[check.trial].order
    order = turn.order_trial(
        failed.node, "check", failed.seconds, check=check.check, probe=failed.probe, sweep=failed.sweep
    )
    return [order]


def _accept_or_dispute(turn: Turn, motion: Motion) -> Event:
    """Dispute a motion only if it rests on one failure, and would give up something that has been seen to work."""
    raised = motion.event
    if raised.rollback is not None and over_new_limit(turn.state, turn.state.nodes[raised.rollback].settings):
        return MotionAccepted(motion=raised.motion)
    gives_up_working_settings = raised.rollback is not None or _has_run_cleanly(turn.state, raised.region)
    if gives_up_working_settings and len(raised.evidence) == 1 and _can_reproduce(turn, motion):
        return MotionDisputed(motion=raised.motion, reason="these settings have run without this fault before")
    return MotionAccepted(motion=raised.motion)


def _has_run_cleanly(state: State, region: Region) -> bool:
    probed = (
        trial for trial in state.trials if is_sound_measurement(trial) and trial.measurement and trial.measurement.probe
    )
    return any(in_region(region, state.effective(trial.settings)) for trial in probed)


def _reproduce_or_accept(turn: Turn, motion: Motion) -> Event:
    """For a disputed motion. Had a reproduction been clean, the motion would have lapsed already."""
    state = turn.state
    number = motion.event.motion
    attempts = [trial for trial in state.trials if trial.order.motion == number]
    if _no_more_attempts(attempts) or not _can_reproduce(turn, motion):
        return MotionAccepted(motion=number)
    failed = state.trials[motion.event.reproduce].order
    return turn.order_trial(
        failed.node,
        "reproduce",
        failed.seconds,
        motion=number,
        seed=failed.seed,
        probe=failed.probe,
        thorough=failed.thorough,
        sweep=failed.sweep,
    )


def _can_reproduce(turn: Turn, motion: Motion) -> bool:
    failed = turn.state.trials[motion.event.reproduce]
    return turn.affords(1, turn.launch_seconds(failed.settings)) and not turn.state.is_ruled_out(failed.settings)


def _needs_launch(turn: Turn, check: CheckRequested) -> bool:
    state = turn.state
    attempts = [trial for trial in state.trials if trial.order.check == check.check]
    if _no_more_attempts(attempts) or state.is_ruled_out(state.check_settings(check)):
        return False
    return not attempts or turn.usable_devices.issuperset(state.trials[check.trial].devices)


def _no_more_attempts(attempts: list[Trial]) -> bool:
    return any(trial.is_evidence for trial in attempts) or len(attempts) >= _MAX_ATTEMPTS
