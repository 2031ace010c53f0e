"""The Critic's vote on a keep or a result. It recomputes every figure; the Orchestrator's are only claims."""

from collections.abc import Iterator
from typing import NamedTuple

from arbor_critic.guardrails.answer_lengths import explained_gain, explained_limits
from arbor_critic.guardrails.harms import limit_objections
from arbor_critic.guardrails.same_work import work_differences
from arbor_critic.guardrails.sweep import significant_sweep_losses
from arbor_schemas.analysis import evidence, faults, frontier
from arbor_schemas.analysis.accuracy import missing_accuracy_checks
from arbor_schemas.analysis.limits import breaches, has_capacity
from arbor_schemas.analysis.rejudging import over_new_limit
from arbor_schemas.events import Event, Gain, KeepProposed, ProposalApproved, ProposalRefused, ResultProposed
from arbor_schemas.protocol.rules.reopening import is_repeat
from arbor_schemas.state import ROOT, Comparison, State


class _Veto(NamedTuple):
    comparison: Comparison
    reason: str
    retest: bool = False


def vote(state: State, proposed: KeepProposed | ResultProposed) -> Event:
    """A refusal cites one comparison, so a part that fails costs the result none of its other commands."""
    if veto := next(_vetoes(state, proposed), None):
        cited = state.evidence_trials(veto.comparison)
        return ProposalRefused(proposal=proposed.proposal, evidence=cited, reason=veto.reason, retest=veto.retest)
    trials = proposed.all_trials if isinstance(proposed, ResultProposed) else proposed.trials
    return ProposalApproved(proposal=proposed.proposal, trials=trials, steerings=len(state.steerings))


def _vetoes(state: State, proposed: KeepProposed | ResultProposed) -> Iterator[_Veto]:
    if isinstance(proposed, ResultProposed) and is_repeat(state, proposed):
        return
    if proposed.comparison is not None:
        yield from _vetoes_of_node(state, proposed, state.comparisons[proposed.comparison])
    if isinstance(proposed, ResultProposed):
        yield from _vetoes_of_frontier(state, proposed)


def _vetoes_of_node(state: State, proposed: KeepProposed | ResultProposed, comparison: Comparison) -> Iterator[_Veto]:
    if isinstance(proposed, KeepProposed):
        gain = evidence.confirmation_gain(state, comparison)
    else:
        gain = evidence.headline_gain(state, comparison)
    if gain is None or not evidence.gains_match(gain, proposed.gain):
        yield _Veto(comparison, "the gain claimed is not what the samples give")
        return
    if isinstance(proposed, ResultProposed) and proposed.node == ROOT:
        return
    if gain.low <= 1:
        yield _Veto(comparison, f"the gain is not proved: its interval reaches down to {gain.low:.3f}")
    yield from _vetoes_for_new_limit(state, comparison)
    yield from _vetoes_for_other_work(state, comparison, gain)
    yield from (_Veto(comparison, objection) for objection in _objections(state, comparison))


def _vetoes_of_frontier(state: State, proposed: ResultProposed) -> Iterator[_Veto]:
    for part in proposed.parts:
        comparison = state.comparisons[part.comparison]
        yield from (_Veto(comparison, objection) for objection in frontier.claim_objections(state, proposed, part))
        yield from _vetoes_for_new_limit(state, comparison)
        yield from _vetoes_for_other_work(state, comparison, part.gain)
    main = frontier.main_comparison(state, proposed)
    if main and frontier.has_wrong_ceded_loads(state, proposed):
        yield _Veto(main, "the loads that it is proposed for are not those that the samples give")


def _vetoes_for_new_limit(state: State, comparison: Comparison) -> Iterator[_Veto]:
    if trial := over_new_limit(state, state.nodes[comparison.node].settings):
        yield _Veto(comparison, f"it breaks the new limit in trial {trial.id}: {trial.problem_text}")


def _vetoes_for_other_work(state: State, comparison: Comparison, gain: Gain) -> Iterator[_Veto]:
    for objection in work_objections(state, comparison, gain):
        yield _Veto(comparison, objection, retest=not comparison.retests)


def work_objections(state: State, comparison: Comparison, gain: Gain) -> Iterator[str]:
    """The ways in which the gain may come from other work, and not from speed."""
    goal = state.spec.goal
    pairs = evidence.pairs(state, comparison)
    candidates, incumbents = zip(*pairs, strict=True)
    differences = [finding.detail for finding in work_differences(candidates, incumbents, not goal.chooses_loads)]
    for reason in filter(None, [*differences, explained_gain(goal, pairs, gain), *explained_limits(goal, pairs)]):
        yield f"on the same prompts, {reason}"


def _objections(state: State, comparison: Comparison) -> Iterator[str]:
    """Reasons to refuse a candidate although its gain is proved."""
    cited = [state.trials[number] for number in state.evidence_trials(comparison)]
    candidate_trials = [trial for trial in cited if trial.order.node == comparison.node]
    for trial in candidate_trials:
        if faults.is_still_blamed(state, trial):
            yield f"trial {trial.id} was {trial.verdict}"
    if comparison.purpose == "confirm":
        yield from missing_accuracy_checks(state.spec.goal.accuracy, candidate_trials)
    elif not has_capacity(state, comparison):
        yield "it misses the limits at every load"
    if not _keeps_limits_on_part_of_curve(state, comparison):
        yield from limit_objections(state, comparison)
    # The final comparison checks the sweep again, since a keep on one pair can miss a loss there.
    if comparison.purpose == "confirm" or comparison.method > 1:
        yield from significant_sweep_losses(state, comparison)


def _keeps_limits_on_part_of_curve(state: State, comparison: Comparison) -> bool:
    """That is enough for a frontier's command, which is not handed back for the other loads."""
    if state.spec.goal.metric != "frontier":
        return False
    return bool(set(frontier.curve_loads(state)) - {breach.load for breach in breaches(state, comparison)})
