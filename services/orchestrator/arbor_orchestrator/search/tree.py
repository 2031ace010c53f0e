"""The tree records the search. A node hangs under the open node that it is nearest to, and only the best stay open."""

import math
from statistics import fmean

from arbor_orchestrator.search.answer import Answer
from arbor_orchestrator.search.belief import Belief
from arbor_orchestrator.search.choice import Choice
from arbor_schemas.actions import Brief
from arbor_schemas.analysis.evidence import launches_of, log_score
from arbor_schemas.events import NodeClosed, NodeOpened
from arbor_schemas.settings import Settings, difference
from arbor_schemas.state import Node, State

_BRANCHES = 3  # of the best configurations that stay open, if they beat the baseline


def open_choice(belief: Belief, choice: Choice, parents: list[Node]) -> NodeOpened:
    opened = open_node(belief, choice.settings, parents, choice.reason)
    return opened.model_copy(update={"scores": (choice.score,), "rivals": choice.rivals})


def open_node(belief: Belief, settings: Settings, parents: list[Node], reason: str) -> NodeOpened:
    state, priors = belief.state, belief.space.priors
    parent = min([state.nodes[state.baseline], *parents], key=lambda node: len(difference(node.settings, settings)))
    actions = belief.space.actions_for(settings, parent.settings)
    brief = Brief(
        domain=actions[0].domain if actions else "framework",
        actions=actions,
        undo=tuple(key for key in parent.settings if key not in settings),
        lessons=tuple(priors[a.key, a.value].lesson for a in actions if (a.key, a.value) in priors),
    )
    return NodeOpened(node=len(state.nodes), parent=parent.id, brief=brief, reason=reason)


def backtrack(belief: Belief, answer: Answer, screened: list[Node], busy: set[int]) -> NodeClosed | None:
    """Revert a node that leads neither to one of the best nor to a screen that is under way."""
    state = belief.state
    better = answer.ranking[: answer.ranking.index(state.nodes[state.baseline].settings)]
    wanted = [answer.settings, *better[:_BRANCHES]]
    tips = busy | {node.id for node in screened if node.settings in wanted}
    needed = {step.id for tip in tips for step in state.path(tip, above=state.baseline)}
    spare = [node for node in screened if node.id not in needed]
    return _revert_measured(state, spare[-1], "another configuration did better") if spare else None


def unproved(state: State, node: Node) -> NodeClosed:
    return _revert_measured(state, node, "no gain could be proved in the budget")


def _revert_measured(state: State, node: Node, if_faster: str) -> NodeClosed:
    own, original = (_mean_log_score(state, settings) for settings in (node.settings, {}))
    if own is None or original is None:
        return revert(node, "the search ended before it was measured")
    verdict = if_faster if own > original else "no gain"
    return revert(node, f"{verdict}: it read {math.exp(own - original):.2f}x the original")


def _mean_log_score(state: State, settings: Settings) -> float | None:
    scores = [log_score(state, trial) for trial in launches_of(state, settings)]
    return fmean(scores) if scores else None


def revert(node: Node, reason: str) -> NodeClosed:
    return NodeClosed(node=node.id, outcome="reverted", reason=reason)
