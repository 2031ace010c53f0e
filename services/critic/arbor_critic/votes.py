"""The Critic's vote on a keep or a result. It recomputes every figure; the Orchestrator's are only claims."""

import math

from arbor_schemas import evidence
from arbor_schemas.events import Event, Gain, KeepProposed, ProposalApproved, ProposalRefused, ResultProposed
from arbor_schemas.state import ROOT, Comparison, State


def vote(state: State, proposed: KeepProposed | ResultProposed) -> Event:
    if proposed.comparison is not None and (
        reason := _objection(state, state.comparisons[proposed.comparison], proposed)
    ):
        return ProposalRefused(proposal=proposed.proposal, evidence=proposed.trials, reason=reason)
    return ProposalApproved(proposal=proposed.proposal, trials=proposed.trials)


def _objection(state: State, comparison: Comparison, proposed: KeepProposed | ResultProposed) -> str | None:
    keep = isinstance(proposed, KeepProposed)
    gain = (evidence.confirmation if keep else evidence.headline)(state, comparison)
    if gain is None or not _agrees(gain, proposed.gain):
        return "the gain claimed is not what the samples give"
    if isinstance(proposed, ResultProposed) and proposed.node == ROOT:
        return None
    if gain.low <= 1:
        return f"the interval reaches down to {gain.low:.3f}"
    own = [trial for number in proposed.trials if (trial := state.trials[number]).order.node == comparison.node]
    if blamed := next((trial for trial in own if trial.verdict != "sound"), None):
        return f"trial {blamed.id} was {blamed.verdict}"
    if keep and not any(trial.measurement and trial.measurement.probe for trial in own):
        return "its accuracy was not probed"
    return None


def _agrees(gain: Gain, claimed: Gain | None) -> bool:
    return claimed is not None and all(
        math.isclose(value, getattr(claimed, name), rel_tol=1e-6) for name, value in gain
    )
