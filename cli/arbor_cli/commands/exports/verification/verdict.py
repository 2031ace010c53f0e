"""Whether a recipe still holds."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from arbor_cli.commands.exports.verification.recipe import CANDIDATE
from arbor_critic.guardrails.harms import broken_limits
from arbor_critic.votes import vote
from arbor_schemas.analysis import evidence, metrics
from arbor_schemas.events import Gain, ProposalRefused, ResultProposed
from arbor_schemas.state import State
from arbor_schemas.views import summary


class Verdict(NamedTuple):
    verdict: Literal["holds", "no_gain", "harmful", "crashed"]
    reason: str = ""
    gain: Gain | None = None
    kl: float | None = None


def judge(state: State) -> Verdict:
    comparison, own = state.comparisons[0], [trial for trial in state.trials if trial.order.node == CANDIDATE]
    probes = (trial.measurement.probe for trial in own if trial.measurement and trial.measurement.probe)
    kl = next(map(metrics.divergence, probes), None)
    for trial in own:
        if trial.review and trial.review.verdict in ("harmful", "crashed"):
            return Verdict(trial.review.verdict, trial.fault, kl=kl)
    gain = evidence.headline(state, comparison)
    assert gain
    if gain.low <= 1:
        reason = "it is slower than the original" if gain.high < 1 else "the interval reaches 1; more --pairs narrow it"
        return Verdict("no_gain", reason, gain, kl)
    proposed = ResultProposed(
        proposal=0, node=CANDIDATE, comparison=0, trials=state.standing(comparison), gain=gain, stop_reason="converged"
    )
    if isinstance(refusal := vote(state, proposed), ProposalRefused):
        return Verdict("harmful", refusal.reason, gain, kl)
    if broken := next(broken_limits(state, list(filter(evidence.measured, own))), None):
        return Verdict("harmful", broken.detail, gain, kl)
    return Verdict("holds", " ".join(_caveats(state.replace(result=proposed))), gain, kl)


def _caveats(state: State) -> Iterator[str]:
    for name, seconds in summary.broken_limits(state).items():
        yield f"Its {name} is {seconds:.3g}s, which misses the limit, as the original does."
    for score in summary.repeated_scores(state, state.nodes[CANDIDATE].settings):
        yield f"One launch scored {score:.4g} on the task, under the limit, and was repeated."
