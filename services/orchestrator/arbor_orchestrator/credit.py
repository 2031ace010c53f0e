"""Settings that were expected to gain share the credit for the launch that they came in, even if one of them loses."""

from arbor_orchestrator.space import Space
from arbor_schemas.settings import Settings
from arbor_schemas.state import State


def unearned(state: State, space: Space, settings: Settings) -> set[str]:
    """The keys of those that have never been left out while the others of their first launch stayed."""
    hoped = {item for item in settings.items() if (action := space.action(*item)) and action.speedup > 0}
    tried = [node.settings for node in state.nodes if node.change and node.opened and node.opened.scores]
    keys = set()
    for key, value in hoped:
        first = next((each for each in tried if each.get(key) == value), {})
        company = (hoped & first.items()) - {(key, value)}
        if company and not any(key not in each and company <= each.items() for each in tried):
            keys.add(key)
    return keys
