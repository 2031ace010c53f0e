"""The views `votes` and `constraints`."""

import json
from collections.abc import Iterator, Sequence

from arbor_eventstore.database.views.base import Campaign, Row, event_columns, gain_columns
from arbor_schemas import events as e
from arbor_schemas.settings import describe_region
from arbor_schemas.state import State


def vote_rows(campaign: Campaign) -> Iterator[Row]:
    for accepted in campaign.history:
        if vote := _vote(campaign.state, accepted.event):
            yield event_columns(accepted) | vote


def _vote(state: State, event: e.Event) -> Row | None:
    """None for an event that is not a vote."""
    match event:
        case e.KeepProposed():
            return _proposal_vote(state, event.proposal, "propose", event.trials)
        case e.ResultProposed():
            return _proposal_vote(state, event.proposal, "propose", event.trials, event.message)
        case e.ProposalApproved():
            return _proposal_vote(state, event.proposal, "approve", event.trials)
        case e.ProposalRefused():
            vote = "retest" if event.retest else "refuse"
            return _proposal_vote(state, event.proposal, vote, event.evidence, event.reason)
        case e.MotionRaised():
            return _motion_vote(state, event.motion, "raise", event.evidence, event.reason)
        case e.MotionAccepted():
            return _motion_vote(state, event.motion, "accept")
        case e.MotionDisputed():
            return _motion_vote(state, event.motion, "dispute", reason=event.reason)
        case e.MotionWithdrawn():
            return _motion_vote(state, event.motion, "withdraw", reason=event.reason)
    return None


def _proposal_vote(state: State, proposal: int, vote: str, trials: Sequence[int], reason: str = "") -> Row:
    proposed = state.proposals[proposal].event
    if isinstance(proposed, e.KeepProposed):
        subject = {"subject": "keep", "node": state.comparisons[proposed.comparison].node}
    else:
        subject = {"subject": "result", "node": proposed.node}
    return {
        **subject,
        **gain_columns(proposed.gain),
        "proposal": proposal,
        "vote": vote,
        "trials": list(trials),
        "reason": reason or None,
    }


def _motion_vote(state: State, motion: int, vote: str, trials: Sequence[int] = (), reason: str = "") -> Row:
    return {
        "subject": "motion",
        "node": state.motions[motion].event.rollback,
        "motion": motion,
        "vote": vote,
        "trials": list(trials),
        "reason": reason or None,
    }


def constraint_rows(campaign: Campaign) -> Iterator[Row]:
    for motion in campaign.state.motions:
        yield {
            **vars(motion.event),
            "status": motion.status,
            "region": describe_region(motion.event.region) or None,
            "conditions": json.dumps([condition.model_dump() for condition in motion.event.region]),
            "trials": list(motion.event.evidence),
        }
