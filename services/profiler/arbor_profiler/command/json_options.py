"""Options whose value is a JSON object. Each field is a setting of its own, named `--flag.field.field`."""

import json
from contextlib import suppress
from typing import Any

from arbor_profiler.errors import Fault
from arbor_schemas.settings import Settings, Value


def fields(name: str, value: Value) -> Settings:
    """A setting for each field of the option's value. Empty unless the value is a JSON object."""
    parsed = _parse(value)
    return _flatten(name, parsed) if isinstance(parsed, dict) else {}


def with_field(document: Value, name: str, value: Value) -> str:
    """The JSON document with the field that the setting `name` stands for set to `value`."""
    flag, *parents, field = name.split(".")
    root = node = _parse(document)
    if not isinstance(root, dict):
        raise Fault("error", f"{name} cannot be set, since the value of {flag} is not a plain JSON object")
    for parent in parents:
        if not isinstance(node.get(parent), dict):
            node[parent] = {}
        node = node[parent]
    node[field] = _parse(value)
    return json.dumps(root, ensure_ascii=False)


def _parse(value: Value) -> Any:
    """Text that is not JSON is returned as it is."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)  # type: ignore[arg-type]
    return value


def _flatten(name: str, value: Any) -> Settings:
    if isinstance(value, dict):
        settings = Settings()
        for field, inner in value.items():
            settings |= _flatten(f"{name}.{field}", inner)
        return settings
    is_plain_text = isinstance(value, str) and _parse(value) == value  # "2" needs its quotes to stay a string
    return {name: value if is_plain_text else json.dumps(value)}
