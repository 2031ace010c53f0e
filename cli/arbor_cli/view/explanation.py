"""Why a node was chosen, and why it was judged as it was."""

from typing import Any

from arbor_cli.view import text
from arbor_cli.view.news import trial_lines
from arbor_schemas.actions import Brief, Score
from arbor_schemas.events import KeepProposed
from arbor_schemas.state import Node, Proposal, State

_COLUMNS = ["action", "g", "c", "r_acc", "r_crash", "m_gap", "exploration", "h"]


def explanation(state: State, node: Node) -> dict[str, Any]:
    opened, profile = node.opened, state.profile(node.id)
    return {
        "campaign": state.id,
        "id": node.id,
        "parent": node.parent,
        "outcome": node.outcome,
        "reason": node.reason,
        "change": node.change,
        "brief": opened and opened.brief.model_dump(mode="json"),
        "scores": [score.model_dump() | {"h": score.h} for score in opened.scores] if opened else [],
        "rivals": [score.model_dump() | {"h": score.h} for score in opened.rivals] if opened else [],
        "bottlenecks": {**profile.categories, **profile.phases} if profile else {},
        "reviews": [t.review.model_dump(mode="json") for t in state.trials if t.order.node == node.id and t.review],
        "votes": [
            {**p.event.model_dump(mode="json"), "status": p.status, "reason": p.reason} for p in _votes(state, node)
        ],
    }


def explain(state: State, node: Node) -> None:
    text.print_lines([": ".join(filter(None, (f"#{node.id} {node.title}", node.outcome, node.reason)))])
    if opened := node.opened:
        text.print_lines(["", f"On top of #{node.parent}", *_brief(opened.brief, opened.reason)])
        _scores("Chosen; each row is the launch with one more action in it:", opened.scores)
        _scores("Rivals of the first:", opened.rivals)
    trials = [trial for trial in state.trials if trial.order.node == node.id and not trial.pending]
    text.print_lines(["", *(line for trial in trials for line in trial_lines(state, trial))])
    for proposal in _votes(state, node):
        assert proposal.event.gain
        said = f"The Orchestrator proposed a keep at {proposal.event.gain}; the Critic's vote: {proposal.status}"
        text.print_lines([": ".join(filter(None, (said, proposal.reason)))])


def _brief(brief: Brief, reason: str) -> list[str]:
    ideas = (f"{action.name}: {action.why}" for action in brief.actions if action.why)
    return [f"  {line}" for line in (reason, *ideas, *(f"Known: {lesson}" for lesson in brief.lessons)) if line]


def _scores(heading: str, scores: tuple[Score, ...]) -> None:
    if scores:
        terms = [(s.gain, s.cost, s.accuracy_risk, s.crash_risk, s.gap, s.exploration, s.h) for s in scores]
        text.print_lines(["", heading])
        text.print_table(
            _COLUMNS, [[s.action, *(f"{t:.3g}" for t in row)] for s, row in zip(scores, terms, strict=True)]
        )


def _votes(state: State, node: Node) -> list[Proposal]:
    """On the paths that it is part of."""
    comparisons = {c.id for c in state.comparisons if any(n.id == node.id for n in state.path(c.node, c.against))}
    return [p for p in state.proposals if isinstance(p.event, KeepProposed) and p.event.comparison in comparisons]
