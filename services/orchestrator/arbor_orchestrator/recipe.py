"""Before a path is confirmed, it sheds the changes that only came along for the ride."""

from arbor_orchestrator.belief import TRIFLE, Belief
from arbor_schemas.actions import Brief
from arbor_schemas.events import NodeOpened
from arbor_schemas.settings import Settings
from arbor_schemas.state import Node

_RISK = 0.05  # that the pruned configuration fails, where the whole one did not


def is_recipe(node: Node) -> bool:
    """A pruned head. It goes straight to confirmation, which measures and probes it anyway."""
    return node.outcome == "open" and node.opened is not None and not node.opened.scores


def prune(belief: Belief, head: Node) -> NodeOpened | None:
    state = belief.state
    pruned_before = any(node.parent == head.id and node.opened and not node.opened.scores for node in state.nodes)
    if is_recipe(head) or pruned_before:
        return None
    whole = settings = belief.space.plain(head.settings)
    while key := _most_idle(belief, settings):
        settings = _without(settings, key)
    if settings in (whole, belief.space.plain(state.nodes[state.baseline].settings)):
        return None
    undo = tuple(key for key in head.settings if key not in settings)
    return NodeOpened(node=len(state.nodes), parent=head.id, brief=Brief(undo=undo), reason="these do not help")


def _most_idle(belief: Belief, settings: Settings) -> str | None:
    keys = [key for key in settings if _safe(belief, _without(settings, key))]
    if not keys:
        return None
    gains, variances = belief.gain([_without(settings, key) for key in keys], over=settings)
    best = gains.argmax()
    return keys[best] if -gains[best] < TRIFLE + variances[best] ** 0.5 / 2 else None


def _safe(belief: Belief, settings: Settings) -> bool:
    return belief.space.allows(settings) and max(belief.crashes.of(settings), belief.refusals.of(settings)) < _RISK


def _without(settings: Settings, key: str) -> Settings:
    return {other: value for other, value in settings.items() if other != key}
