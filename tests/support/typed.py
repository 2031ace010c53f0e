"""Checks JSON against the TypedDicts that describe it."""

from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict


def mismatches(value, kind, path="value"):
    """Where the value is not of this type, or has a field that the type lacks."""
    origin = get_origin(kind) or kind
    arguments = get_args(kind)
    if kind is Any:
        return []
    if origin is Literal:
        return [] if value in arguments else [path]
    if origin in (Union, UnionType):
        return min((mismatches(value, choice, path) for choice in arguments), key=len)
    if is_typeddict(kind) and isinstance(value, dict):
        hints = get_type_hints(kind)
        missing = kind.__required_keys__ - value.keys()
        found = [f"{path}.{name}" for name in missing | (value.keys() - hints.keys())]
        for name in value.keys() & hints.keys():
            found += mismatches(value[name], hints[name], f"{path}.{name}")
        return found
    if origin is list and isinstance(value, list):
        return [found for item in value for found in mismatches(item, arguments[0], f"{path}[]")]
    if origin is dict and isinstance(value, dict):
        return [found for name, item in value.items() for found in mismatches(item, arguments[1], f"{path}.{name}")]
    return [] if type(value) is origin or (type(value), origin) == (int, float) else [path]
