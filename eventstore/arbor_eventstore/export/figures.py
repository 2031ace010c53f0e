"""Each keep and the result: the two votes behind it, and its figures recomputed from the raw samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from arbor_schemas.analysis import evidence, faults, frontier, metrics
from arbor_schemas.analysis.accuracy import accuracy_findings, missing_accuracy_checks
from arbor_schemas.events import Gain, KeepProposed, Part, ResultProposed
from arbor_schemas.protocol.rules.reopening import is_repeat
from arbor_schemas.state import ROOT, State, Trial

Proposed = KeepProposed | ResultProposed

_UNUSABLE_SAMPLES = (ArithmeticError, ValueError, KeyError)  # the last, where a launch lacks a load point
_NO_FIGURE = "no finite figure can be computed from its samples"


@dataclass(frozen=True)
class Vote:
    author: str
    position: int


@dataclass(frozen=True)
class Decision:
    """An approved proposal. The fields are the keys of `decisions` in `arbor audit --json`."""

    kind: str  # `keep`, `result`, or `part` for each further command of a frontier's result
    node: int
    gain: Gain | None
    kl: float | None  # the largest KL divergence among the node's launches
    proposed: Vote
    approved: Vote
    objection: str | None  # why the evidence does not support the decision
    set_aside: dict[int, str]  # the launches that the Critic excluded as unreliable, with the reasons
    ratio_of_all: float | None  # the ratio with the excluded launches included
    repeated: bool = False  # a reopened campaign handed back its earlier result again


def check_decisions(proposal: Proposed, states: Sequence[State], proposed: Vote, approved: Vote) -> list[Decision]:
    """`states` are the campaign's states while the proposal was open. A result's parts come before it."""
    if isinstance(proposal, ResultProposed) and is_repeat(states[-1], proposal):
        return [_repeated_result(states[-1], proposal, proposed, approved)]
    decisions = []
    if isinstance(proposal, ResultProposed):
        decisions = [_check_part(proposal, part, states, proposed, approved) for part in proposal.parts]
    return [*decisions, _check_proposal(proposal, states, proposed, approved)]


def _repeated_result(state: State, result: ResultProposed, proposed: Vote, approved: Vote) -> Decision:
    """Its figures were checked where it was first sealed. Later launches have since changed the pooled noise."""
    objection = next(_misses_of_new_limit(state, result), None)
    return Decision("result", result.node, result.gain, None, proposed, approved, objection, {}, None, repeated=True)


def _check_part(
    result: ResultProposed, part: Part, states: Sequence[State], proposed: Vote, approved: Vote
) -> Decision:
    state = states[-1]
    comparison = state.comparisons[part.comparison]
    cited = [state.trials[number] for number in part.trials]
    candidate_trials = [trial for trial in cited if trial.order.node == comparison.node]
    set_aside = {trial.id: trial.problem_text for trial in evidence.excluded_trials(state, comparison)}
    try:
        kl = _largest_kl(candidate_trials)
        by_state = [next(frontier.claim_objections(seen, result, part), None) for seen in states]
        objection = by_state[-1] if all(by_state) else next(_failed_trials(state, candidate_trials), None)
        ratio_of_all = evidence.ratio_with_excluded(state, comparison)
    except _UNUSABLE_SAMPLES:
        kl = ratio_of_all = None
        objection = _NO_FIGURE
    return Decision("part", comparison.node, part.gain, kl, proposed, approved, objection, set_aside, ratio_of_all)


def _check_proposal(proposal: Proposed, states: Sequence[State], proposed: Vote, approved: Vote) -> Decision:
    state = states[-1]
    if isinstance(proposal, KeepProposed):
        kind, node = "keep", state.comparisons[proposal.comparison].node
    else:
        kind, node = "result", proposal.node
    cited = [state.trials[number] for number in proposal.trials]
    candidate_trials = [trial for trial in cited if trial.order.node == node and node != ROOT]
    comparison = None if proposal.comparison is None else state.comparisons[proposal.comparison]
    set_aside = (
        {trial.id: trial.problem_text for trial in evidence.excluded_trials(state, comparison)} if comparison else {}
    )
    try:
        kl = _largest_kl(candidate_trials)
        objection = next(_objections(proposal, states, candidate_trials), None)
        ratio_of_all = evidence.ratio_with_excluded(state, comparison) if comparison else None
    except _UNUSABLE_SAMPLES:
        kl = ratio_of_all = None
        objection = _NO_FIGURE
    return Decision(kind, node, proposal.gain, kl, proposed, approved, objection, set_aside, ratio_of_all)


def _objections(proposal: Proposed, states: Sequence[State], candidate_trials: Sequence[Trial]) -> Iterator[str]:
    if proposal.comparison is None or proposal.gain is None:
        return  # the original was handed back, and no gain is claimed
    compute_gain = evidence.confirmation_gain if isinstance(proposal, KeepProposed) else evidence.headline_gain
    # The pooled noise changes if another launch is reviewed meanwhile, and the Critic may have voted on any state.
    gains = [compute_gain(state, state.comparisons[proposal.comparison]) for state in states]
    if not any(gain and evidence.gains_match(gain, proposal.gain) for gain in gains):
        yield f"it claims {_format_gain(proposal.gain)}, and the samples give {_format_gain(gains[-1])}"
    if candidate_trials and proposal.gain.low <= 1:
        yield f"its interval reaches down to {proposal.gain.low:.3f}, so it shows no gain"
    if isinstance(proposal, KeepProposed):
        yield from missing_accuracy_checks(states[-1].spec.goal.accuracy, candidate_trials)
    elif all(frontier.has_wrong_ceded_loads(state, proposal) for state in states):
        yield "the loads that it is handed back for are not those that the samples give"
    yield from _failed_trials(states[-1], candidate_trials)
    if isinstance(proposal, ResultProposed):
        yield from _misses_of_new_limit(states[-1], proposal)


def _misses_of_new_limit(state: State, result: ResultProposed) -> Iterator[str]:
    """What is handed back may have had its accuracy checked under a limit that the operator has since changed."""
    if not state.has_new_accuracy_limit:
        return
    nodes = {result.node, *(state.comparisons[part.comparison].node for part in result.parts)} - {ROOT}
    confirmations = {other.node: other for other in state.comparisons if other.purpose == "confirm"}  # the latest
    for node in sorted(nodes):
        trials = (state.trials[number] for number in confirmations[node].trials)
        yield from _failed_trials(state, [trial for trial in trials if trial.order.node == node])


def _failed_trials(state: State, trials: Sequence[Trial]) -> Iterator[str]:
    for trial in trials:
        if faults.is_still_blamed(state, trial):
            yield f"trial {trial.id} was judged {trial.verdict}"
        if trial.measurement and trial.settings and trial.verdict == "sound":
            for finding in accuracy_findings(evidence.calibrations(state), state.spec.goal.accuracy, trial.measurement):
                yield f"trial {trial.id} fails on {finding.detail}"


def _largest_kl(trials: Sequence[Trial]) -> float | None:
    probes = [trial.measurement.probe for trial in trials if trial.measurement and trial.measurement.probe]
    divergences = [metrics.kl_divergence(probe) for probe in probes]
    return max((kl for kl in divergences if kl is not None), default=None)


def _format_gain(gain: Gain | None) -> str:
    return f"{gain.ratio:.7g}x ({gain.low:.7g} to {gain.high:.7g})" if gain else "no interval"
