"""The rule for each event."""

from collections.abc import Callable
from typing import Any

from arbor_schemas import events as e
from arbor_schemas.protocol.rules import motions, steering, tasks, tree, trials, votes, work
from arbor_schemas.protocol.rules.base import Sender, require_claim
from arbor_schemas.state import State

Rule = Callable[[State, Any, Sender], State]


def _from_seat(rule: Callable[[State, Any], State]) -> Rule:
    """Adds a check: an event of the Orchestrator or the Critic must come from the process that holds that seat."""

    def checked(state: State, event: e.Event, sender: Sender) -> State:
        if sender.role in work.SEATS:
            require_claim(state, sender.role, sender)
        return rule(state, event)

    return checked


RULES: dict[type[e.Event], Rule] = {
    e.StopRequested: work.stop,
    e.CampaignResumed: work.resume,
    e.CampaignSteered: steering.steer,
    e.CampaignPaused: _from_seat(work.pause),
    e.WorkClaimed: work.claim,
    e.HostSurveyed: work.record_survey,
    e.DevicesOffered: work.offer_devices,
    e.ProfilerLeft: _from_seat(work.remove_profiler),
    e.ActionsOffered: _from_seat(tree.offer_actions),
    e.KnowledgeRecalled: _from_seat(tree.recall_knowledge),
    e.LessonsDistilled: _from_seat(tree.record_lessons),
    e.TokensReserved: tasks.reserve_tokens,
    e.ModelCalled: tasks.record_call,
    e.SpecialistAnnounced: tasks.add_specialist,
    e.SpecialistLeft: _from_seat(tasks.remove_specialist),
    e.TaskOpened: _from_seat(tasks.open_task),
    e.TaskCancelled: _from_seat(tasks.cancel),
    e.TaskProgressed: tasks.add_finding,
    e.TaskFinished: tasks.finish,
    e.PatchReviewed: _from_seat(tasks.review_patch),
    e.PatchGated: tasks.record_gates,
    e.NodeOpened: _from_seat(tree.open_node),
    e.ChangeBuilt: tree.record_change,
    e.NodeClosed: _from_seat(tree.close_node),
    e.ComparisonOpened: _from_seat(trials.open_comparison),
    e.TrialOrdered: _from_seat(trials.order),
    e.TrialCancelled: _from_seat(trials.cancel),
    e.TrialFinished: trials.finish,
    e.TrialReviewed: _from_seat(trials.review),
    e.TrialRejudged: _from_seat(steering.rejudge),
    e.CheckRequested: _from_seat(trials.request_check),
    e.KeepProposed: _from_seat(votes.propose_keep),
    e.ResultProposed: _from_seat(votes.propose_result),
    e.ProposalApproved: _from_seat(votes.approve),
    e.ProposalRefused: _from_seat(votes.refuse),
    e.MotionRaised: _from_seat(motions.raise_motion),
    e.MotionAccepted: _from_seat(motions.accept),
    e.MotionDisputed: _from_seat(motions.dispute),
    e.MotionWithdrawn: _from_seat(motions.withdraw),
}


def dry_run(state: State, event: e.Event) -> State:
    """The state that a voter's event would lead to if it came next. Raises `Void` as the fold would."""
    seat = next(role for role in event.roles if role in work.SEATS)
    claim = state.claims[seat]
    return RULES[type(event)](state, event, Sender(claim.author, seat, claim.process, claim.position))
