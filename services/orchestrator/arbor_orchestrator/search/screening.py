"""A node's screen: the one launch that shows the search what a configuration does."""

import math

from arbor_orchestrator.proof import comparisons
from arbor_orchestrator.search import profiling
from arbor_orchestrator.search.belief import Belief
from arbor_orchestrator.search.tree import revert
from arbor_orchestrator.turn import Turn
from arbor_schemas.analysis.evidence import launches_of, log_score, measured
from arbor_schemas.events import NodeClosed, TrialOrdered
from arbor_schemas.settings import Settings
from arbor_schemas.state import Node, State, Trial

_TRIES = 2  # at a screen that can be believed
_CLEAR_LOSS, _CLEAR_LOSS_NOISES = 0.02, 2.5  # under the best, in logs


def failure(state: State, node: Node) -> NodeClosed | None:
    """Closes a node that has failed, or can have no sound launch."""
    if node.change is None:
        return revert(node, "no specialist built it")
    trials = _trials(state, node)
    for trial in trials:
        if trial.condemned:
            return comparisons.close_for(trial)
        if trial.review and trial.review.inert:
            return revert(node, trial.fault)
    if motion := state.forbids(node.settings):
        return revert(node, f"forbidden: {motion.event.reason}")
    recent = [trial for trial in trials if trial.id >= state.watched_from]
    if len(recent) >= _TRIES and not any(map(measured, trials)):
        return revert(node, f"it could not be measured: {recent[-1].fault}")
    return None


def is_due(state: State, node: Node) -> bool:
    """A node that was opened only to be confirmed has been screened before, as another node."""
    assert node.opened is not None
    if node.opened.scores:
        return not any(map(measured, _trials(state, node)))
    return not launches_of(state, node.settings)


def order(turn: Turn, belief: Belief, node: Node, best: Settings, spare_seconds: float) -> TrialOrdered:
    """Only a launch that could be the answer goes on to the checks of accuracy."""
    state = turn.state
    actions = (belief.space.action(*setting) for setting in node.settings.items())
    preparing = sum(action.prepare_seconds for action in actions if action)
    margin = _CLEAR_LOSS + _CLEAR_LOSS_NOISES * belief.speed.noise
    scores = [log_score(state, trial) for trial in launches_of(state, best)]
    return turn.order(
        node.id,
        "screen",
        min(turn.patience(preparing), spare_seconds),
        probe=True,
        thorough=turn.strict,
        sweep=turn.strict,
        floor=math.exp(min(scores) - margin) if scores else None,
        profile_above=profiling.threshold(state),
    )


def _trials(state: State, node: Node) -> list[Trial]:
    return [t for t in state.trials if t.order.node == node.id and t.settings == node.settings]
