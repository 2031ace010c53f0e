"""The Orchestrator's answers to the Critic's motions and checks."""

from arbor_orchestrator.proof import planning
from arbor_orchestrator.turn import WAIT, Decision, Turn
from arbor_schemas.analysis.evidence import measured
from arbor_schemas.events import CheckRequested, Event, MotionAccepted, MotionDisputed
from arbor_schemas.settings import inside
from arbor_schemas.state import Motion

_TRIES = 2  # at a reproduction or a check that can be believed


def answer(turn: Turn) -> Decision | None:
    motion = next((motion for motion in turn.state.motions if motion.undecided), None)
    if motion is None:
        return None
    if any(trial.order.motion == motion.event.motion for trial in turn.state.pending):
        return WAIT
    return [_answer_open(turn, motion) if motion.status == "open" else _reproduce(turn, motion)]


def _answer_open(turn: Turn, motion: Motion) -> Event:
    """Dispute only what would cost something that has been seen to work, over a fault that was seen once."""
    state, moved = turn.state, motion.event
    clean = (trial for trial in state.trials if measured(trial) and trial.measurement and trial.measurement.probe)
    costly = moved.rollback is not None or any(inside(moved.region, state.effective(t.settings)) for t in clean)
    if costly and len(moved.evidence) == 1 and _affordable(turn, motion):
        return MotionDisputed(motion=moved.motion, reason="it has run cleanly before")
    return MotionAccepted(motion=moved.motion)


def _reproduce(turn: Turn, motion: Motion) -> Event:
    """A clean reproduction would have lapsed the motion already."""
    state, number = turn.state, motion.event.motion
    tries = [trial for trial in state.trials if trial.order.motion == number]
    if any(trial.stands for trial in tries) or len(tries) >= _TRIES or not _affordable(turn, motion):
        return MotionAccepted(motion=number)
    fault = state.trials[motion.event.reproduce].order
    return turn.order(
        fault.node,
        "reproduce",
        fault.seconds,
        motion=number,
        seed=fault.seed,
        probe=fault.probe,
        thorough=fault.thorough,
        sweep=fault.sweep,
    )


def run_check(turn: Turn) -> Decision | None:
    """The latest first: it knows the answers to those before it."""
    state = turn.state
    if any(trial.order.purpose == "check" for trial in state.pending):
        return WAIT
    check = next((check for check in reversed(state.checks) if _unanswered(turn, check)), None)
    if check is None or state.stop:
        return None
    fault = state.trials[check.trial].order
    proof = planning.least_proof(turn, state.nodes[state.baseline].settings)
    if not turn.affords(*proof.plus(planning.Cost(1, turn.launch_seconds(state.check_settings(check))))):
        return None
    return [turn.order(fault.node, "check", fault.seconds, check=check.check, probe=fault.probe, sweep=fault.sweep)]


def _unanswered(turn: Turn, check: CheckRequested) -> bool:
    state = turn.state
    tries = [trial for trial in state.trials if trial.order.check == check.check]
    if any(trial.stands for trial in tries) or len(tries) >= _TRIES or state.forbids(state.check_settings(check)):
        return False
    return turn.usable.issuperset(state.trials[check.trial].devices) or not tries


def _affordable(turn: Turn, motion: Motion) -> bool:
    fault = turn.state.trials[motion.event.reproduce]
    return turn.affords(1, turn.launch_seconds(fault.settings)) and not turn.state.forbids(fault.settings)
