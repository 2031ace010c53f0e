"""Options whose value is a JSON object. Each field is a setting of its own, named `--flag.field.field`."""

import json
from contextlib import suppress
from typing import Any

from arbor_profiler.errors import Fault
from arbor_schemas.settings import Settings, Value


def fields(name: str, value: Value) -> Settings:
    """Empty unless the value is an object."""
    parsed = _parse(value)
    return _flatten(name, parsed) if isinstance(parsed, dict) else {}


def merge(document: Value, name: str, value: Value) -> str:
    """The document with the field `name` set."""
    flag, *parents, field = name.split(".")
    root = place = _parse(document)
    if not isinstance(root, dict):
        raise Fault("error", f"{name} cannot be set, since the value of {flag} is not a plain JSON object")
    for parent in parents:
        if not isinstance(place.get(parent), dict):
            place[parent] = {}
        place = place[parent]
    place[field] = _parse(value)
    return json.dumps(root, ensure_ascii=False)


def _parse(value: Value) -> Any:
    """Text that is not JSON stands for itself."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)  # type: ignore[arg-type]
    return value


def _flatten(name: str, value: Any) -> Settings:
    if isinstance(value, dict):
        return {key: text for field, inner in value.items() for key, text in _flatten(f"{name}.{field}", inner).items()}
    return {name: value if isinstance(value, str) and _parse(value) == value else json.dumps(value)}
