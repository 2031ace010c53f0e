"""The Critic's vote on a keep or a result. It recomputes every figure; the Orchestrator's are only claims."""

from collections.abc import Iterator
from statistics import pvariance

from arbor_critic.guardrails.harms import broken_limits
from arbor_critic.guardrails.samples import unlike
from arbor_schemas.analysis import evidence, faults
from arbor_schemas.analysis.accuracy import unchecked
from arbor_schemas.analysis.evidence import Noise
from arbor_schemas.events import Event, KeepProposed, ProposalApproved, ProposalRefused, ResultProposed
from arbor_schemas.state import ROOT, Comparison, State, Trial

_FALSE_SWEEP_VETO = 0.025  # over all the concurrencies together
_TRIFLING_LOSS = 0.98


def vote(state: State, proposed: KeepProposed | ResultProposed) -> Event:
    approval = ProposalApproved(proposal=proposed.proposal, trials=proposed.trials)
    if proposed.comparison is None:
        return approval
    comparison = state.comparisons[proposed.comparison]

    def refusal(reason: str, retest: bool = False) -> ProposalRefused:
        return ProposalRefused(proposal=proposed.proposal, evidence=proposed.trials, reason=reason, retest=retest)

    gain = (evidence.confirmation if isinstance(proposed, KeepProposed) else evidence.headline)(state, comparison)
    if gain is None or not evidence.agrees(gain, proposed.gain):
        return refusal("the gain claimed is not what the samples give")
    if isinstance(proposed, ResultProposed) and proposed.node == ROOT:
        return approval
    if gain.low <= 1:
        return refusal(f"the interval reaches down to {gain.low:.3f}")
    candidates, incumbents = zip(*evidence.pairs(state, comparison), strict=True)
    if finding := next(unlike(candidates, incumbents, paired=True), None):
        return refusal(f"on the same prompts, {finding.detail}", retest=not comparison.retests)
    own = [trial for number in proposed.trials if (trial := state.trials[number]).order.node == comparison.node]
    return refusal(reason) if (reason := next(_objections(state, comparison, own), None)) else approval


def _objections(state: State, comparison: Comparison, own: list[Trial]) -> Iterator[str]:
    yield from (f"trial {trial.id} was {trial.verdict}" for trial in own if faults.blamed(state, trial))
    if comparison.purpose == "final":  # the keep settled the rest, but one pair can miss a loss in the sweep
        yield from _sweep_losses(state, comparison) if comparison.method > 1 else ()
        return
    yield from unchecked(state.spec.goal.accuracy, own)
    launches = evidence.launches_of(state, state.nodes[comparison.node].settings)
    yield from (finding.detail for finding in broken_limits(state, launches))
    yield from _sweep_losses(state, comparison)


def _sweep_losses(state: State, comparison: Comparison) -> Iterator[str]:
    sweep, arms = state.spec.workload.sweep, [arm for pair in evidence.pairs(state, comparison) for arm in pair]
    if any(arm.measurement and len(arm.measurement.runs) <= len(sweep) for arm in arms):
        yield "the sweep was not run"
        return
    usual = evidence.comparison_noise(state, comparison)
    for run, concurrency in enumerate(sweep, 1):
        logs = [log for swept in _alike(state, comparison) for log in evidence.differences(state, swept, run)]
        pooled = Noise(usual.squares + pvariance(logs) * len(logs) / 2, usual.degrees_of_freedom + len(logs) - 1)
        gain = evidence.interval(logs, _FALSE_SWEEP_VETO / len(sweep), pooled)
        if gain.high < 1 and gain.ratio < _TRIFLING_LOSS:
            yield f"it loses at concurrency {concurrency}: {gain}"


def _alike(state: State, comparison: Comparison) -> list[Comparison]:
    """Itself, and the confirmations before it of the same two nodes."""
    nodes = comparison.node, comparison.against
    earlier = (other for other in state.comparisons[: comparison.id] if other.purpose == "confirm")
    return [comparison, *(other for other in earlier if (other.node, other.against) == nodes)]
