"""Whether a recipe still holds."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from arbor_cli.commands.exports.verification.recipe import CANDIDATE
from arbor_cli.view import headline
from arbor_cli.view.points import load_range
from arbor_critic.guardrails.harms import limit_objections
from arbor_critic.votes import vote, work_objections
from arbor_schemas.analysis import evidence, frontier, metrics
from arbor_schemas.analysis.limits import has_capacity
from arbor_schemas.events import Gain, Part, ProposalRefused, ResultProposed
from arbor_schemas.state import ROOT, Comparison, State
from arbor_schemas.views import summary


class Verdict(NamedTuple):
    """The fields are keys of the JSON output."""

    verdict: Literal["holds", "no_gain", "harmful", "crashed"]
    reason: str = ""
    gain: Gain | None = None
    kl: float | None = None


def judge(state: State) -> Verdict:
    trials = [trial for trial in state.trials if trial.order.node != ROOT]
    probes = [trial.measurement.probe for trial in trials if trial.measurement and trial.measurement.probe]
    kl = max((found for probe in probes if (found := metrics.kl_divergence(probe)) is not None), default=None)
    for trial in trials:
        if trial.review and trial.review.verdict in ("harmful", "crashed"):
            return Verdict(trial.review.verdict, trial.problem_text, kl=kl)
    return _judge_frontier(state, kl) if state.spec.goal.metric == "frontier" else _judge_command(state, kl)


def _judge_command(state: State, kl: float | None) -> Verdict:
    comparison = state.comparisons[0]
    gain = evidence.headline_gain(state, comparison)
    assert gain
    if not has_capacity(state, comparison):
        return Verdict("no_gain", "it misses the limits at every load", kl=kl)
    if objection := next(limit_objections(state, comparison), None):
        return Verdict("harmful", objection, gain, kl)
    if reason := _why_no_gain(gain):
        return Verdict("no_gain", reason, gain, kl)

    ended = with_recipe_as_result(state)
    assert ended.result
    critic_vote = vote(state, ended.result)
    if isinstance(critic_vote, ProposalRefused):
        return Verdict("harmful", critic_vote.reason, gain, kl)
    return Verdict("holds", " ".join(_caveats(ended)), summary.headline_gain(ended), kl)


def _judge_frontier(state: State, kl: float | None) -> Verdict:
    """Every command must hold at its own loads. The gain is that of the first that does not, or else the smallest."""
    gains = []
    for comparison in state.comparisons:
        where = f"at {load_range(comparison.loads, state.spec)}"
        gain = frontier.range_gain(state, comparison, comparison.loads)
        assert gain
        if reason := _why_no_gain(gain):
            return Verdict("no_gain", f"{where}, {reason}", gain, kl)
        if objection := next(_range_objections(state, comparison, gain), None):
            return Verdict("harmful", objection, gain, kl)
        gains.append(gain)
    smallest = min(gains, key=lambda gain: gain.ratio)
    return Verdict("holds", " ".join(_caveats(with_recipe_as_result(state))), smallest, kl)


def _range_objections(state: State, comparison: Comparison, gain: Gain) -> Iterator[str]:
    yield from work_objections(state, comparison, gain)
    yield from limit_objections(state, comparison)
    for load in comparison.loads:
        if frontier.loses_at(state, comparison, load):
            yield f"it loses to the original at {load_range((load,), state.spec)}"


def _why_no_gain(gain: Gain) -> str | None:
    if gain.high < 1:
        return "it is slower than the original"
    return "the 95% interval includes 1; give more --pairs to narrow it" if gain.low <= 1 else None


def with_recipe_as_result(state: State) -> State:
    """So that the views of a campaign can describe it. Each of a frontier's commands becomes a part."""
    if state.spec.goal.metric == "frontier":
        parts = tuple(filter(None, (_as_part(state, comparison) for comparison in state.comparisons)))
        return state.replace(result=ResultProposed(proposal=0, node=ROOT, stop_reason="converged", parts=parts))
    comparison = state.comparisons[0]
    result = ResultProposed(
        proposal=0,
        node=CANDIDATE,
        comparison=0,
        trials=state.evidence_trials(comparison),
        gain=evidence.headline_gain(state, comparison),
        stop_reason="converged",
    )
    return state.replace(result=result)


def _as_part(state: State, comparison: Comparison) -> Part | None:
    gain = frontier.range_gain(state, comparison, comparison.loads)
    return Part(comparison=comparison.id, trials=state.evidence_trials(comparison), gain=gain) if gain else None


def _caveats(state: State) -> Iterator[str]:
    yield from headline.limit_lines(state)
    for comparison in state.comparisons:
        for score in summary.retested_task_scores(state, state.nodes[comparison.node].settings):
            yield f"One launch scored {score:.4g} on the task, under the limit, and was repeated."
