"""What the answer changes in the user's own command."""

from typing import TypedDict

from arbor_schemas.settings import Settings, Value, same_value
from arbor_schemas.state import State
from arbor_schemas.views.summary import best_node

# `setting` is a canonical name. `from` is the user's value, or else the engine's default; None if neither is known.
SettingChange = TypedDict("SettingChange", {"setting": str, "from": Value | None, "to": Value})


def changes(state: State, settings: Settings | None = None) -> list[SettingChange]:
    """Of the result or the best command so far, unless other settings are given, such as those of a frontier's part."""
    if settings is None:
        settings = state.nodes[best_node(state)].settings
    defaults = {knob.key: knob.default for knob in state.spec.knobs if knob.default is not None}
    original = defaults | state.effective({})
    return [
        {"setting": key, "from": original.get(key), "to": value}
        for key, value in settings.items()
        if key not in original or not same_value(original[key], value)
    ]
