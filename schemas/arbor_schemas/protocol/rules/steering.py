"""The operator amends a campaign. The first steering raises it to protocol 2, which alone has these rules."""

from arbor_schemas import events as e
from arbor_schemas.protocol.rules import tree, votes
from arbor_schemas.protocol.rules.base import Sender, find, require
from arbor_schemas.spec import YEAR, Spec
from arbor_schemas.state import State, Steering

BANNED = "you banned one of its settings"
_KEEP_BANNED = "its keep was undone, since that held a setting that you banned"  # a step to it may hold none


def steer(state: State, event: e.CampaignSteered, sender: Sender) -> State:
    require(state.started.mode == "tune", "only a search can be steered")
    require(event != e.CampaignSteered(), "a steering must change something")
    spec = _amended(state.spec, event)
    require(spec.budget.time <= YEAR, "the time budget would be over a year")
    steering = Steering(
        event,
        spec,
        sender.position,
        state.elapsed,
        first_node=len(state.nodes),
        first_trial=len(state.trials),
        first_comparison=len(state.comparisons),
        first_offer=len(state.offers),
    )
    state = state.replace(steerings=(*state.steerings, steering), lessons=None)  # the search may learn more
    state = votes.close_proposal(state, "lapsed", "the campaign was steered")
    return _enforce_bans(state)


def _amended(spec: Spec, event: e.CampaignSteered) -> Spec:
    totals = {"time": spec.budget.time + event.seconds, "launches": spec.budget.launches + event.launches}
    goal = spec.goal
    if event.max_kl is not None:
        goal = goal.model_copy(update={"accuracy": goal.accuracy.model_copy(update={"max_kl": event.max_kl})})
    return spec.model_copy(update={"budget": spec.budget.model_copy(update=totals), "goal": goal})


def _enforce_bans(state: State) -> State:
    """Takes what is banned out of the baseline and the launches. The Orchestrator closes the open nodes."""
    while state.keeps and state.is_ruled_out(state.nodes[state.baseline].settings):
        state = tree.roll_back(state, _first_of_last_ruled_out(state), _KEEP_BANNED)
    for trial in state.pending:
        if trial.measurement is None and state.banned_changes(trial.settings):
            state = state.with_trial(trial.replace(dropped=BANNED))
    return state


def _first_of_last_ruled_out(state: State) -> int:
    """The keep that brought the setting in. Those after it reopen without it, and are not lost."""
    keeps = list(state.keeps)
    while len(keeps) > 1 and state.is_ruled_out(state.nodes[keeps[-2]].settings):
        keeps.pop()
    return keeps[-1]


def rejudge(state: State, event: e.TrialRejudged) -> State:
    require(state.has_new_accuracy_limit, "the accuracy limit has not changed")
    trial = find(state.trials, event.trial, "trial")
    require(trial.review and trial.verdict in ("sound", "harmful"), "the trial has no verdict on its change")
    require(trial.verdict != event.verdict, "the verdict is the same")
    require(event.verdict == "sound" or event.findings, "a verdict needs a finding")
    assert trial.review is not None
    review = trial.review.model_copy(update={"verdict": event.verdict, "findings": event.findings})
    state = votes.close_proposal(state, "lapsed", "a trial was judged again")
    return state.with_trial(trial.replace(review=review, rejudged=True))
