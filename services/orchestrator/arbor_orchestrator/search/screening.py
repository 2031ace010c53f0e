"""A node's screen: the one launch that shows the search what a configuration does."""

import math

from arbor_orchestrator.proof import comparisons
from arbor_orchestrator.search import profiling
from arbor_orchestrator.search.surrogate import Surrogate
from arbor_orchestrator.search.tree import revert
from arbor_orchestrator.search.tries import is_try
from arbor_orchestrator.turn import Turn
from arbor_schemas.analysis.evidence import is_sound_measurement, launches_of, log_score
from arbor_schemas.analysis.patches import deserves_second_screen
from arbor_schemas.events import NodeClosed, TrialOrdered
from arbor_schemas.protocol.rules.steering import BANNED
from arbor_schemas.settings import Settings
from arbor_schemas.state import Node, State, Trial

_MAX_ATTEMPTS = 2  # to get a valid screen

# A screen is a clear loss if its log score is under the best configuration's by the sum of these two.
_CLEAR_LOSS = 0.02
_CLEAR_LOSS_DEVIATIONS = 2.5  # of the noise


def close_if_failed(state: State, node: Node) -> NodeClosed | None:
    """Closes a node that has failed, or that cannot get a valid launch."""
    if node.change is None:
        return revert(node, "no specialist built this change")
    if state.banned_changes(node.settings):
        return revert(node, BANNED)
    trials = _trials_of(state, node)
    for trial in trials:
        if trial.blames_change:
            return comparisons.close_failed_node(trial)
        if trial.review and trial.review.inert:
            return revert(node, trial.problem_text)
    if motion := state.forbidding_motion(node.settings):
        return revert(node, f"forbidden: {motion.event.reason}")
    recent = [trial for trial in trials if trial.id >= state.first_trial_since_pause]
    if len(recent) >= _MAX_ATTEMPTS and not any(map(is_sound_measurement, trials)):
        return revert(node, f"no launch gave a valid measurement: {recent[-1].problem_text}")
    return None


def needs_screen(state: State, node: Node) -> bool:
    assert node.opened is not None
    if deserves_second_screen(state, node.settings):
        return True
    if node.opened.scores or is_try(node):
        return not any(map(is_sound_measurement, _trials_of(state, node)))
    # A node without scores was opened only to be confirmed. Its settings were screened under another node.
    return not launches_of(state, node.settings)


def order_screen(turn: Turn, surrogate: Surrogate, node: Node, best: Settings, max_seconds: float) -> TrialOrdered:
    prepare_seconds = sum(surrogate.space.prepare_seconds(*setting) for setting in node.settings.items())
    return turn.order_trial(
        node.id,
        "screen",
        min(turn.launch_timeout(prepare_seconds), max_seconds),
        probe=True,
        thorough=turn.thorough_screens,
        sweep=turn.thorough_screens,
        floor=_clear_loss_score(surrogate, best),
        profile_above=profiling.reprofile_threshold(turn.state),
    )


def _clear_loss_score(surrogate: Surrogate, best: Settings) -> float | None:
    """A launch that scores under this could not become the result, so it skips the accuracy checks."""
    state = surrogate.state
    log_scores = [log_score(state, trial) for trial in launches_of(state, best)]
    if not log_scores:
        return None
    margin = _CLEAR_LOSS + _CLEAR_LOSS_DEVIATIONS * surrogate.speed.noise
    return math.exp(min(log_scores) - margin)


def _trials_of(state: State, node: Node) -> list[Trial]:
    return [trial for trial in state.trials if trial.order.node == node.id and trial.settings == node.settings]
