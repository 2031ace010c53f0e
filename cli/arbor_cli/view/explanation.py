"""Why a node was chosen, and why it was judged as it was."""

from typing import Any

from arbor_cli.view import text
from arbor_cli.view.updates import trial_lines
from arbor_schemas.actions import Brief, Score
from arbor_schemas.events import KeepProposed
from arbor_schemas.state import Node, Proposal, State

_COLUMNS = ["settings", "g", "c", "r_acc", "r_crash", "m_gap", "exploration", "h"]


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
        text.print_lines(["", f"Its parent is #{node.parent}", *_brief(opened.brief, opened.reason)])
        stepwise = len(opened.scores) > 1  # only in the logs of earlier releases
        _scores("Chosen; each row adds one setting to the launch:" if stepwise else "Chosen:", opened.scores)
        _scores("Rivals of the first:" if stepwise else "Rivals:", opened.rivals)
    trials = [trial for trial in state.trials if trial.order.node == node.id and not trial.pending]
    text.print_lines(["", *(line for trial in trials for line in trial_lines(state, trial))])
    text.print_lines(_vote(state, node, proposal) for proposal in _votes(state, node))


def _vote(state: State, node: Node, proposal: Proposal) -> str:
    """A keep's gain belongs to the end of its path, so a step on the way is given no figure."""
    assert proposal.event.comparison is not None
    kept = state.comparisons[proposal.event.comparison].node
    what = f"this, as a whole, at {proposal.event.gain}" if kept == node.id else f"#{kept}, which this led to"
    said = f"The Orchestrator proposed to keep {what}; the Critic's vote: {proposal.status}"
    return ": ".join(filter(None, (said, proposal.reason)))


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
