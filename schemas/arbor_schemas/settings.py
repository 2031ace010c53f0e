"""Settings: the values of a configuration under canonical names. Also regions, which are conditions on settings.

A name is a flag's long form (`--parallel`), `env:NAME`, `prepare:STEP` for a prepared file, `build:NAME` for a build
option, or `patch:TASK-TITLE` for the patch that a task handed in.
"""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Literal

from arbor_schemas.model import Model

ENV = "env:"
PREPARE = "prepare:"
BUILD = "build:"
PATCH = "patch:"
CHECKPOINT = f"{PREPARE}checkpoint"  # its value is one of `serve.checkpoints`

Value = str | bool  # a boolean turns a flag that takes no value on or off
Settings = dict[str, Value]
Change = dict[str, Value | None]  # None returns a setting to what the user's command says

_SWITCH_WORDS = ("on", "off", "true", "false", "yes", "no")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def apply_change(settings: Mapping[str, Value], change: Mapping[str, Value | None]) -> Settings:
    merged = {**settings, **change}
    return {key: value for key, value in merged.items() if value is not None}


def difference(old: Mapping[str, Value], new: Mapping[str, Value]) -> Change:
    """The change that turns `old` into `new`."""
    return {key: new.get(key) for key in {**old, **new} if old.get(key) != new.get(key)}


def as_number(value: Value | None) -> float | None:
    """The value as a number, or None if it is not one."""
    try:
        return float(value) if isinstance(value, str) else None
    except ValueError:
        return None


def normalized_value(value: Value) -> tuple[str, object]:
    """A normal form, equal for two spellings of one value, such as 8 and 8.0, or `on` and `ON`."""
    if isinstance(value, bool):
        return "switch", value
    amount = as_number(value)
    if amount is not None and math.isfinite(amount):
        return "number", amount
    if value.lower() in _SWITCH_WORDS:
        return "word", value.lower()
    return "word", value


def same_value(one: Value, other: Value) -> bool:
    return one == other or normalized_value(one) == normalized_value(other)


def is_written_as(value: Value, text: str) -> bool:
    """Whether a person who wrote `text` meant this value."""
    if isinstance(value, bool):
        return text.lower() in (("true", "on", "yes", "1") if value else ("false", "off", "no", "0"))
    return same_value(value.lower(), text.lower())


def describe(change: Mapping[str, Value | None]) -> str:
    return ", ".join(_describe(key, value) for key, value in change.items())


def _describe(key: str, value: Value | None) -> str:
    name = key.removeprefix(ENV).removeprefix(PREPARE).replace(BUILD, "-D").replace(PATCH, "patch ")
    if value is None:
        return f"{name} as it was"
    if isinstance(value, bool):
        return name if value else f"without {name}"
    return f"{name}={value}" if key.startswith((ENV, BUILD)) else f"{name} {value}"


class Condition(Model):
    """A comparison of one setting with a value, such as `--parallel > 256`."""

    key: str
    operator: Literal["=", "!=", "<", "<=", ">", ">="]
    value: Value

    def holds(self, settings: Mapping[str, Value]) -> bool:
        actual = settings.get(self.key, False)  # so `!= false` means set at all
        if self.operator == "=":
            return actual == self.value
        if self.operator == "!=":
            return actual != self.value
        left, right = as_number(actual), as_number(self.value)
        return left is not None and right is not None and _ORDERINGS[self.operator](left, right)

    def __str__(self) -> str:
        if isinstance(self.value, bool):
            is_set = self.value if self.operator == "=" else not self.value
            return f"{self.key} is set" if is_set else f"{self.key} is not set"
        return f"{self.key} {self.operator} {self.value}"


Region = tuple[Condition, ...]


def in_region(region: Region, settings: Mapping[str, Value]) -> bool:
    """Whether the settings meet every condition of the region. Nothing is inside an empty region."""
    return bool(region) and all(condition.holds(settings) for condition in region)


def describe_region(region: Iterable[Condition]) -> str:
    return " and ".join(map(str, region))
