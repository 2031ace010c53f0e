"""Each keep and the result: the two votes behind it, and its figures recomputed from the raw samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from arbor_schemas.analysis import evidence, faults, metrics
from arbor_schemas.analysis.accuracy import damage, unchecked
from arbor_schemas.events import Gain, KeepProposed, ResultProposed
from arbor_schemas.state import ROOT, State, Trial

Proposed = KeepProposed | ResultProposed


@dataclass(frozen=True)
class Vote:
    author: str
    position: int


@dataclass(frozen=True)
class Decision:
    kind: str  # `keep` or `result`
    node: int
    gain: Gain | None
    kl: float | None  # the worst among its launches
    proposed: Vote
    approved: Vote
    objection: str | None
    set_aside: dict[int, str]  # launches that the Critic did not believe, and why
    ratio_of_all: float | None  # with them


def decision(proposed: Proposed, states: Sequence[State], proposal: Vote, approval: Vote) -> Decision:
    """`states` are those in which the proposal was open."""
    state, keep = states[-1], isinstance(proposed, KeepProposed)
    node = state.comparisons[proposed.comparison].node if isinstance(proposed, KeepProposed) else proposed.node
    own = [trial for number in proposed.trials if (trial := state.trials[number]).order.node == node != ROOT]
    compared = None if proposed.comparison is None else state.comparisons[proposed.comparison]
    aside = {trial.id: trial.fault for trial in evidence.set_aside(state, compared)} if compared else {}
    try:
        kl, objection = _worst_kl(own), next(_objections(proposed, states, own), None)
        whole = evidence.ratio_of_all(state, compared) if compared else None
    except (ArithmeticError, ValueError):
        kl, whole, objection = None, None, "its samples give no finite figure"
    return Decision("keep" if keep else "result", node, proposed.gain, kl, proposal, approval, objection, aside, whole)


def _objections(proposed: Proposed, states: Sequence[State], own: Sequence[Trial]) -> Iterator[str]:
    if proposed.comparison is None or proposed.gain is None:
        return  # the original, handed back with no claim
    measure = evidence.confirmation if isinstance(proposed, KeepProposed) else evidence.headline
    # The pooled noise moves if another launch is reviewed meanwhile, and the Critic may have read any of these.
    gains = [measure(state, state.comparisons[proposed.comparison]) for state in states]
    if not any(gain and evidence.agrees(gain, proposed.gain) for gain in gains):
        yield f"it claims {_spelt(proposed.gain)}, and the samples give {_spelt(gains[-1])}"
    if own and proposed.gain.low <= 1:
        yield f"its interval reaches down to {proposed.gain.low:.3f}"
    if isinstance(proposed, KeepProposed):
        yield from unchecked(states[-1].spec.goal.accuracy, own)
    yield from _damage(states[-1], own)


def _damage(state: State, own: Sequence[Trial]) -> Iterator[str]:
    for trial in own:
        if faults.blamed(state, trial):
            yield f"trial {trial.id} was {trial.verdict}"
        if trial.measurement and trial.settings and trial.verdict == "sound":
            findings = damage(evidence.calibrations(state), state.spec.goal.accuracy, trial.measurement)
            yield from (f"trial {trial.id} fails on {finding.detail}" for finding in findings)


def _worst_kl(own: Sequence[Trial]) -> float | None:
    probes = (trial.measurement.probe for trial in own if trial.measurement and trial.measurement.probe)
    return max((kl for probe in probes if (kl := metrics.divergence(probe)) is not None), default=None)


def _spelt(gain: Gain | None) -> str:
    return f"{gain.ratio:.7g}x ({gain.low:.7g} to {gain.high:.7g})" if gain else "no interval"
