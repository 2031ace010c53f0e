"""The common shapes of a guard, given the settings that are in force in the user's command."""

import math
import re
from collections.abc import Iterator

from arbor_schemas.capacity import Guard
from arbor_schemas.settings import Condition, Settings, Value

_COUNT = re.compile(r"(\d+(?:\.\d+)?)([kmgKMG]?)")
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "K": 2**10, "M": 2**20, "G": 2**30}


def count(value: Value | None) -> int | None:
    """A positive count as vLLM and SGLang read it, where 32k is 32,000 and 32K is 32,768."""
    match = _COUNT.fullmatch(str(value))
    if not match:
        return None
    return int(float(match[1]) * _MULTIPLIERS[match[2]]) or None


def equals(key: str, value: Value) -> Condition:
    return Condition(key=key, operator="=", value=value)


def is_set(key: str) -> Condition:
    return Condition(key=key, operator="!=", value=False)


def is_unset(key: str) -> Condition:
    return equals(key, False)


def changed(settings: Settings, key: str) -> Condition:
    return Condition(key=key, operator="!=", value=settings.get(key, False))


def at_least(settings: Settings, key: str, minimum: float | None, what: str) -> Guard:
    """`minimum` is None where there is no limit, or only the running engine knows it. Any value may lower that."""
    if minimum is None:
        return lowers(f"may lower the {what}", changed(settings, key))
    high_enough = Condition(key=key, operator=">=", value=str(minimum))
    guard = lowers(f"lowers the {what} from {minimum}", changed(settings, key))
    return guard.model_copy(update={"unless": (high_enough,)})


def sequences_over_replicas(replicas_key: str, replicas: int, sequences_key: str, sequences: int) -> Iterator[Guard]:
    """The limit on sequences is each replica's, so fewer replicas need a higher one."""
    for fewer in range(1, replicas):
        high_enough = Condition(key=sequences_key, operator=">=", value=str(math.ceil(sequences * replicas / fewer)))
        guard = lowers(f"lowers the limit of {sequences * replicas} sequences in all", equals(replicas_key, str(fewer)))
        yield guard.model_copy(update={"unless": (high_enough,)})


def as_given(settings: Settings, key: str, what: str) -> Guard:
    """For a limit that only the user's own value sets."""
    return at_least(settings, key, count(settings.get(key)), what)


def lowers(reason: str, *region: Condition) -> Guard:
    return Guard(region=region, reason=reason, allowed_by="lower_limits")


def chooses_devices(settings: Settings, *keys: str) -> list[Guard]:
    reason = "may change the number of devices"
    return [Guard(region=(changed(settings, key),), reason=reason, allowed_by="device_count") for key in keys]


def conflict(reason: str, *region: Condition) -> Guard:
    return Guard(region=region, reason=reason)
