"""The rule for each event."""

from collections.abc import Callable
from typing import Any

from arbor_schemas import events as e
from arbor_schemas.protocol.rules import motions, tasks, tree, trials, votes, work
from arbor_schemas.protocol.rules.base import Speaker, require_claim
from arbor_schemas.state import State

Rule = Callable[[State, Any, Speaker], State]


def _seated(rule: Callable[[State, Any], State]) -> Rule:
    """A voter speaks only from its seat."""

    def checked(state: State, event: e.Event, speaker: Speaker) -> State:
        if speaker.role in work.SEATS:
            require_claim(state, speaker.role, speaker)
        return rule(state, event)

    return checked


RULES: dict[type[e.Event], Rule] = {
    e.StopRequested: work.stop,
    e.CampaignResumed: work.resume,
    e.CampaignPaused: _seated(work.pause),
    e.WorkClaimed: work.claim,
    e.HostSurveyed: work.survey,
    e.DevicesOffered: work.offer,
    e.ProfilerLeft: _seated(work.leave),
    e.ActionsOffered: _seated(tree.offer),
    e.KnowledgeRecalled: _seated(tree.recall),
    e.LessonsDistilled: _seated(tree.distil),
    e.TokensReserved: tasks.reserve,
    e.ModelCalled: tasks.settle,
    e.SpecialistAnnounced: tasks.announce,
    e.SpecialistLeft: _seated(tasks.leave),
    e.TaskOpened: _seated(tasks.open_task),
    e.TaskCancelled: _seated(tasks.cancel),
    e.TaskProgressed: tasks.progress,
    e.TaskFinished: tasks.finish,
    e.PatchReviewed: _seated(tasks.review),
    e.PatchGated: tasks.gate,
    e.NodeOpened: _seated(tree.open_node),
    e.ChangeBuilt: tree.build,
    e.NodeClosed: _seated(tree.close_node),
    e.ComparisonOpened: _seated(trials.compare),
    e.TrialOrdered: _seated(trials.order),
    e.TrialCancelled: _seated(trials.cancel),
    e.TrialFinished: trials.finish,
    e.TrialReviewed: _seated(trials.review),
    e.CheckRequested: _seated(trials.request_check),
    e.KeepProposed: _seated(votes.propose_keep),
    e.ResultProposed: _seated(votes.propose_result),
    e.ProposalApproved: _seated(votes.approve),
    e.ProposalRefused: _seated(votes.refuse),
    e.MotionRaised: _seated(motions.move),
    e.MotionAccepted: _seated(motions.accept),
    e.MotionDisputed: _seated(motions.dispute),
    e.MotionWithdrawn: _seated(motions.withdraw),
}


def foresee(state: State, event: e.Event) -> State:
    """What a voter's event would do if it came next, from that voter's seat. Raises `Void` as the fold would."""
    seat = next(role for role in event.roles if role in work.SEATS)
    claim = state.claims[seat]
    return RULES[type(event)](state, event, Speaker(claim.author, seat, claim.process, claim.position))
