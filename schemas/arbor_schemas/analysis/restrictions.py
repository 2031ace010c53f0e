"""The configurations that a campaign may not hand back, or that cannot work.

The search asks before it spends a launch, and the Critic asks again of whatever was launched.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from arbor_schemas.analysis.accuracy import can_detect_damage
from arbor_schemas.capacity import Allowance, Capacity, Footprint, Guard
from arbor_schemas.settings import PATCH, Settings, Value, as_number, describe, in_region, same_value
from arbor_schemas.state import State

LOSSY_RISK = 0.1  # an action with at least this accuracy risk trades precision for speed
_GIB = 2**30


class Violation(NamedTuple):
    rule: Literal[Allowance, "unchecked", "conflict", "memory"]
    reason: str  # completes "it ..."

    @property
    def is_harm(self) -> bool:
        """Otherwise it only predicts that the launch would fail, which a launch can disprove."""
        return self.rule not in ("conflict", "memory")

    @property
    def remedy(self) -> str:
        if self.rule in get_args(Allowance):
            return f"To allow it, add {self.rule} to goal.allow, or list the value under knobs."
        return ""


class Restrictions:
    def __init__(self, state: State) -> None:
        self._state = state
        self._capacity = (state.survey.capacity if state.survey else None) or Capacity()
        self._original = state.effective({})
        self._allowed = state.spec.goal.allow

    def violations(self, settings: Settings) -> list[Violation]:
        changes = self._state.changes(settings)
        unchecked = [
            Violation("unchecked", f"has {describe({key: value})}, whose effect on accuracy cannot be checked")
            for key, value in changes.items()
            if self.is_unchecked(key, value)
        ]
        return [*self.capacity_violations(changes), *unchecked]

    def capacity_violations(self, changes: Settings) -> Iterator[Violation]:
        """These depend on combinations of settings, but only on those in `capacity_keys`."""
        yield from self._other_device_count(changes)
        effective = self._original | changes
        for guard in self._guards:
            if _applies(guard, effective) and not self._user_asked_for(guard, changes):
                yield Violation(guard.allowed_by or "conflict", guard.reason)
        if self._footprint:
            needed, usable = self._memory(self._footprint, effective)
            if needed > usable:
                reason = f"needs at least {needed / _GIB:.0f} GiB on each device, which has {usable / _GIB:.0f} to use"
                yield Violation("memory", reason)

    @cached_property
    def capacity_keys(self) -> set[str]:
        keys = set(self._capacity.device_flags)
        for guard in self._guards:
            keys |= _keys_of(guard)
        if footprint := self._footprint:
            keys |= {footprint.tensor_flag, footprint.pipeline_flag, footprint.share_flag, *footprint.weight_flags}
            keys |= {change.when.key for change in footprint.changes}
        return keys

    def is_unchecked(self, key: str, value: Value) -> bool:
        """Whether this change could damage the answers, in a campaign that would not notice."""
        return not self._can_detect_damage and not self._is_lossless(key, value)

    def allows_smaller_context(self, settings: Settings) -> bool:
        key = self._capacity.context_flag
        return "lower_limits" in self._allowed or (key in settings and self._is_listed(key, settings[key]))

    def allows_other_device_count(self, settings: Settings) -> bool:
        has_listed_value = any(self._is_listed(key, value) for key, value in settings.items())
        return "device_count" in self._allowed or has_listed_value

    def _other_device_count(self, changes: Settings) -> Iterator[Violation]:
        if "device_count" in self._allowed:
            return
        flags = self._capacity.device_flags
        listed = {key: value for key, value in changes.items() if key in flags and self._is_listed(key, value)}
        original = _product(self._original, flags)
        count = _product(self._original | changes, flags)
        if count not in (original, _product(self._original | listed, flags)):
            yield Violation("device_count", f"changes the number of devices from {original} to {count}")

    def _user_asked_for(self, guard: Guard, changes: Settings) -> bool:
        return all(self._is_listed(key, changes[key]) for key in _keys_of(guard) if key in changes)

    def _is_listed(self, key: str, value: Value) -> bool:
        return any(same_value(value, listed) for listed in self._listed_values.get(key, ()))

    def _is_lossless(self, key: str, value: Value) -> bool:
        """Only the playbook and the user's knobs vouch for a setting. Another value counts as their riskiest."""
        if key.startswith(PATCH) or key not in self._vouched_risks:
            return False
        risks = self._vouched_risks[key]
        return risks.get(value, max(risks.values())) < LOSSY_RISK

    def _memory(self, footprint: Footprint, effective: Settings) -> tuple[float, float]:
        """The bytes that each device needs, and those that the engine may use on it."""
        assert self._state.survey is not None
        changes = [change for change in footprint.changes if change.when.holds(effective)]
        weights = footprint.weights + sum(change.weights for change in changes)
        cache = footprint.cache + sum(change.cache for change in changes)
        cache_slices = min(_product(effective, [footprint.tensor_flag]), footprint.cache_heads)
        cache_parts = cache_slices * _product(effective, [footprint.pipeline_flag])
        needed = weights / _product(effective, footprint.weight_flags) + cache / cache_parts
        share = as_number(effective.get(footprint.share_flag)) or 1
        return needed, share * self._state.survey.hardware.memory

    @cached_property
    def _guards(self) -> list[Guard]:
        in_force = [guard for guard in self._capacity.guards if guard.allowed_by not in self._allowed]
        return [guard for guard in in_force if not _applies(guard, self._original)]

    @cached_property
    def _footprint(self) -> Footprint | None:
        """None if even the original would not fit, since then the estimate is wrong."""
        footprint = self._capacity.footprint
        if footprint is None:
            return None
        needed, usable = self._memory(footprint, self._original)
        return footprint if needed <= usable else None

    @cached_property
    def _can_detect_damage(self) -> bool:
        return can_detect_damage(self._state)

    @cached_property
    def _listed_values(self) -> dict[str, list[Value]]:
        survey = self._state.survey
        values: dict[str, list[Value]] = {}
        for knob in self._state.spec.knobs:
            values.setdefault(survey.canonical(knob.key) if survey else knob.key, []).extend(knob.values)
        return values

    @cached_property
    def _vouched_risks(self) -> dict[str, dict[Value, float]]:
        actions = [action for offer in self._state.offers if offer.source == "playbook" for action in offer.actions]
        risks: dict[str, dict[Value, float]] = {}
        for action in actions:
            risks.setdefault(action.key, {})[action.value] = action.accuracy_risk
        for action in actions:
            for key, value in action.needs.items():
                risks.setdefault(key, {}).setdefault(value, 0)
        return risks


def _applies(guard: Guard, effective: Settings) -> bool:
    return in_region(guard.region, effective) and not in_region(guard.unless, effective)


def _keys_of(guard: Guard) -> set[str]:
    return {condition.key for condition in (*guard.region, *guard.unless)}


def _product(settings: Settings, flags: Iterable[str]) -> int:
    sizes = (str(settings.get(flag)) for flag in flags)
    return math.prod(max(1, int(size)) for size in sizes if size.isdecimal())
