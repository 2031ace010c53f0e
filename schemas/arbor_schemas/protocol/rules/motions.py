"""The Critic moves to forbid a region or roll back a keep; it takes effect only when the Orchestrator accepts."""

from arbor_schemas import events as e
from arbor_schemas.protocol.rules import tree, votes
from arbor_schemas.protocol.rules.base import find, require, require_next
from arbor_schemas.settings import in_region
from arbor_schemas.state import ROOT, Motion, State, Trial


def raise_motion(state: State, event: e.MotionRaised) -> State:
    require_next(state.motions, event.motion, "motion")
    require(event.region or event.rollback is not None, "a motion needs a region or a rollback")
    require(event.reproduce in event.evidence, "a motion needs evidence, and a way to reproduce it")
    require(event.rollback is None or event.rollback in state.keeps, "not a keep")
    for number in event.evidence:
        trial = find(state.trials, number, "trial")
        require(_is_evidence_for(state, event, trial), "the evidence concerns something else")
    for node in _must_stay_allowed(state, event):
        settings = state.effective(state.nodes[node].settings)
        require(not in_region(event.region, settings), "forbids the baseline")
    for earlier in state.motions:
        if set(earlier.event.region) == set(event.region) and earlier.event.rollback == event.rollback:
            require(earlier.status in ("lapsed", "withdrawn"), "the same motion was raised before")
            require(max(event.evidence) > earlier.lapsed_by, "a lapsed motion needs newer evidence")
    state = votes.close_proposal(state, "lapsed", "a motion was raised")
    return state.replace(motions=state.motions.append(Motion(event)))


def _is_evidence_for(state: State, event: e.MotionRaised, trial: Trial) -> bool:
    concerns_region = not event.region or in_region(event.region, state.effective(trial.settings))
    on_keep = event.rollback is None or any(node.id == event.rollback for node in state.path(trial.order.node))
    return trial.measurement is not None and concerns_region and on_keep


def _must_stay_allowed(state: State, event: e.MotionRaised) -> tuple[int, ...]:
    """The original, and the baseline as it would be after this motion: both must stay launchable."""
    keeps = state.keeps if event.rollback is None else state.keeps[: state.keeps.index(event.rollback)]
    return (ROOT, *keeps[-1:])


def accept(state: State, event: e.MotionAccepted) -> State:
    motion = find(state.motions, event.motion, "motion")
    require(motion.undecided, "the motion is not open")
    state = state.with_motion(motion.replace(status="accepted"))
    if motion.event.rollback is not None and motion.event.rollback in state.keeps:
        state = tree.roll_back(state, motion.event.rollback, motion.event.reason)
    while state.keeps and state.is_ruled_out(state.nodes[state.baseline].settings):
        state = tree.roll_back(state, state.baseline, motion.event.reason)  # an older keep, forbidden since
    return state


def dispute(state: State, event: e.MotionDisputed) -> State:
    motion = find(state.motions, event.motion, "motion")
    require(motion.status == "open", "a motion can be disputed once")
    return state.with_motion(motion.replace(status="disputed"))


def withdraw(state: State, event: e.MotionWithdrawn) -> State:
    motion = find(state.motions, event.motion, "motion")
    require(motion.undecided or motion.status == "accepted", "the motion is over")
    return state.with_motion(motion.replace(status="withdrawn"))
