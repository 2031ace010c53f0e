"""Settings that were expected to gain share the credit for the launch that they came in, even if one of them loses."""

from arbor_orchestrator.belief import Belief
from arbor_schemas.evidence import measured
from arbor_schemas.settings import Settings

_RISK = 0.5  # of failing without a setting, from which it is taken to be needed


def unearned(belief: Belief, settings: Settings) -> set[str]:
    """The keys of those that could be left out, and never were while the others that they came with stayed."""
    state = belief.state
    heard = {trial.order.node for trial in state.trials if trial.pending or measured(trial)}
    keys = set()
    for key in _hoped(belief, settings):
        nodes = [node for node in state.nodes if node.id in heard or node.change == {key: None}]
        arrivals = (node for node in nodes if node.change and node.change.get(key) == settings[key])
        if (first := next(arrivals, None)) is None:
            continue
        company = _hoped(belief, first.settings).intersection(first.change or {}, settings) - {key}
        apart = any(key not in node.settings and company <= node.settings.keys() for node in nodes)
        if company and not apart and _dispensable(belief, settings, key):
            keys.add(key)
    return keys


def _hoped(belief: Belief, settings: Settings) -> set[str]:
    return {
        key for key, value in settings.items() if (action := belief.space.action(key, value)) and action.speedup > 0
    }


def _dispensable(belief: Belief, settings: Settings, key: str) -> bool:
    rest = {other: value for other, value in settings.items() if other != key}
    return belief.space.allows(rest) and max(belief.crashes.of(rest), belief.refusals.of(rest)) < _RISK
