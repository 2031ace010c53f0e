"""The Orchestrator proposes a keep or the result; it takes effect only when the Critic approves."""

from arbor_schemas import events as e
from arbor_schemas.protocol.rules import reopening, tree
from arbor_schemas.protocol.rules.base import find, require, require_next
from arbor_schemas.state import ROOT, Comparison, Proposal, State

MAX_RETESTS = 2


def propose_keep(state: State, event: e.KeepProposed) -> State:
    comparison = _cited_comparison(state, event.comparison, event.trials)
    require(comparison.purpose == "confirm" and not comparison.loads, "not a confirmation")
    require(state.nodes[comparison.node].outcome == "open", "the node is not open")
    require(not state.forbidding_motion(state.nodes[comparison.node].settings), "inside a forbidden region")
    require(not state.banned_changes(state.nodes[comparison.node].settings), "banned")
    return _propose(state, event)


def propose_result(state: State, event: e.ResultProposed) -> State:
    if reopening.is_repeat(state, event):
        return _propose(state, event)
    if event.comparison is None:
        require(event.node == ROOT and not event.gain and not event.trials, "a gain needs a final comparison")
    else:
        comparison = _cited_comparison(state, event.comparison, event.trials)
        require(comparison.purpose == "final" and event.gain, "not a final comparison")
        require(event.node in (ROOT, comparison.node), "not an arm of the comparison")
    require(not state.banned_changes(state.nodes[event.node].settings), "banned")
    _require_parts(state, event)
    return _propose(state, event)


def _require_parts(state: State, event: e.ResultProposed) -> None:
    taken: set[float] = set()
    for part in event.parts:
        comparison = _cited_comparison(state, part.comparison, part.trials)
        node = state.nodes[comparison.node]
        require(comparison.loads, "not the comparison of a part")
        require(node.outcome == "open", "the node is not open")
        require(not state.forbidding_motion(node.settings), "inside a forbidden region")
        require(not state.banned_changes(node.settings), "banned")
        require(taken.isdisjoint(comparison.loads), "two parts share a load")
        taken.update(comparison.loads)


def _cited_comparison(state: State, number: int, trials: tuple[int, ...]) -> Comparison:
    """The comparison that a proposal rests on. The proposal must cite all of its evidence, and not a selection."""
    comparison = find(state.comparisons, number, "comparison")
    require(comparison.epoch == state.epoch and not comparison.refused, "the comparison is over")
    require(not any(state.trials[trial].pending for trial in comparison.trials), "a trial is still pending")
    require(trials == state.evidence_trials(comparison), "must cite every trial that stands")
    arms = {state.trials[trial].order.node for trial in trials}
    require(arms == {comparison.node, comparison.against}, "needs trials of both arms")
    return comparison


def _propose(state: State, event: e.KeepProposed | e.ResultProposed) -> State:
    require_next(state.proposals, event.proposal, "proposal")
    require(state.open_proposal is None, "a proposal is open")
    _require_steerings(state, event.steerings)
    require(not any(motion.undecided for motion in state.motions), "a motion is open")
    return state.replace(proposals=state.proposals.append(Proposal(event)))


def _require_steerings(state: State, honoured: int) -> None:
    """A voter that knows only protocol 1 takes a steering for void. So it cites none, and its vote does not count."""
    require(not state.steerings or honoured == len(state.steerings), "its author has not honoured every steering")


def approve(state: State, event: e.ProposalApproved) -> State:
    proposed = _open_proposal(state, event.proposal)
    _require_steerings(state, event.steerings)
    cited = proposed.all_trials if isinstance(proposed, e.ResultProposed) else proposed.trials
    require(event.trials == cited, "approves other evidence")
    state = close_proposal(state, "approved")
    if isinstance(proposed, e.ResultProposed):
        return _keep_parts(state, proposed).replace(result=proposed)
    node = state.comparisons[proposed.comparison].node
    return tree.keep(state, node, f"confirmed as a whole at {proposed.gain.ratio:.2f}x")


def _keep_parts(state: State, result: e.ResultProposed) -> State:
    for part in result.parts:
        comparison = state.comparisons[part.comparison]
        reason = f"proved at {part.gain.ratio:.2f}x, for loads of {comparison.loads[0]:g} to {comparison.loads[-1]:g}"
        state = state.with_node(state.nodes[comparison.node].replace(outcome="kept", reason=reason))
    return state


def refuse(state: State, event: e.ProposalRefused) -> State:
    proposed = _open_proposal(state, event.proposal)
    comparison = _refused_comparison(state, proposed, event.evidence)
    if not event.retest:
        state = state.with_comparison(comparison.replace(refused=True))
        return close_proposal(state, "refused", event.reason)
    require(comparison.retests < MAX_RETESTS, "no re-tests left")
    for trial in event.evidence:
        state = state.with_trial(state.trials[trial].replace(dropped=event.reason or "re-test"))
    state = state.with_comparison(comparison.replace(retests=comparison.retests + 1))
    return close_proposal(state, "retest", event.reason)


def _refused_comparison(
    state: State, proposed: e.KeepProposed | e.ResultProposed, evidence: tuple[int, ...]
) -> Comparison:
    """A refusal concerns the proposal's own comparison or that of one part: the one that its evidence is from."""
    parts = proposed.parts if isinstance(proposed, e.ResultProposed) else ()
    numbers = [proposed.comparison, *(part.comparison for part in parts)]
    cited = [state.comparisons[number] for number in numbers if number is not None]
    require(evidence and cited, "a refusal needs evidence")
    concerned = [comparison for comparison in cited if set(evidence) <= set(comparison.trials)]
    require(concerned, "the evidence concerns something else")
    return concerned[0]


def _open_proposal(state: State, number: int) -> e.KeepProposed | e.ResultProposed:
    proposal = find(state.proposals, number, "proposal")
    require(proposal.status == "open", "the proposal is not open")
    return proposal.event


def close_proposal(state: State, status: str, reason: str = "") -> State:
    """Give the open proposal its final status, if there is one."""
    proposal = state.open_proposal
    if proposal is None:
        return state
    closed = proposal.replace(status=status, reason=reason)
    return state.replace(proposals=state.proposals.set(proposal.event.proposal, closed))
