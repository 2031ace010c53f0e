"""Before a path is confirmed, it sheds the changes that only came along for the ride, and takes the best values."""

from arbor_orchestrator.belief import TRIFLE, Belief
from arbor_orchestrator.moves import Move, neighbours
from arbor_schemas.actions import Brief
from arbor_schemas.events import NodeOpened
from arbor_schemas.settings import Settings
from arbor_schemas.state import Node

_RISK = 0.05  # that the polished configuration fails, where the head did not
_PROOF = 0.3  # deviations by which a setting must be seen to help


def is_recipe(node: Node) -> bool:
    """A polished head. It goes straight to confirmation, which measures and probes it anyway."""
    return node.outcome == "open" and node.opened is not None and not node.opened.scores


def polish(belief: Belief, head: Node) -> NodeOpened | None:
    state = belief.state
    polished_before = any(node.parent == head.id and node.opened and not node.opened.scores for node in state.nodes)
    if is_recipe(head) or polished_before:
        return None
    whole = settings = belief.space.plain(head.settings)
    made: dict[str, Move] = {}
    while step := _best_step(belief, settings, set(made)):
        made[step[0].key], settings = step
    if settings in (whole, belief.space.plain(state.nodes[state.baseline].settings)):
        return None
    actions = tuple(move.action for move in made.values() if move.action)
    brief = Brief(actions=actions, undo=tuple(key for key in head.settings if key not in settings))
    return NodeOpened(node=len(state.nodes), parent=head.id, brief=brief, reason="the best of what has been screened")


def _best_step(belief: Belief, settings: Settings, settled: set[str]) -> tuple[Move, Settings] | None:
    """A setting goes unless it is seen to help, and comes only if it is."""
    steps = [(move, new) for move, new in neighbours(belief.space, settings) if move.key not in settled]
    steps = [(move, new) for move, new in steps if max(belief.crashes.of(new), belief.refusals.of(new)) < _RISK]
    if not steps:
        return None
    gains, variances = belief.gain([new for _, new in steps], over=settings)
    merits = [
        gain - TRIFLE * (len(new) - len(settings)) + variance**0.5 * (-_PROOF if move.action else _PROOF)
        for (move, new), gain, variance in zip(steps, gains, variances, strict=True)
    ]
    return steps[merits.index(max(merits))] if max(merits) > 0 else None
