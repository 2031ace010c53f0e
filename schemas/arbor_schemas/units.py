"""Durations, shares, counts and ranges as people write them. What is formatted here parses back exactly.

A parser raises ValueError with the remedy, and repeats nothing of its input but a number: it might be a secret.
"""

import re
from decimal import Decimal

_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,3})?"
_TERM = re.compile(rf"({_NUMBER})\s*([a-z]+)[\s,]*")
_SECONDS = {
    name: Decimal(seconds)
    for names, seconds in [
        ("ms msec millisecond milliseconds", "0.001"),
        ("s sec secs second seconds", "1"),
        ("m min mins minute minutes", "60"),
        ("h hr hrs hour hours", "3600"),
        ("d day days", "86400"),
    ]
    for name in names.split()
}
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_LONGEST = 64


def parse_duration(text: str) -> float:
    """Seconds, from `90s`, `1h30m`, `2 min` or `100ms`."""
    text = _tidy(text)
    if re.fullmatch(_NUMBER, text):
        raise ValueError(f"{text} needs a unit, as in {text}ms, {text}s, {text}m or {text}h")
    terms = _TERM.findall(text)
    if not terms or _TERM.sub("", text) or any(unit not in _SECONDS for _, unit in terms):
        raise ValueError("expected a duration in ms, s, m, h or d, such as 90s, 1h30m or 100ms")
    return float(sum(Decimal(number) * _SECONDS[unit] for number, unit in terms))


def format_duration(seconds: float) -> str:
    """Exact, so round a measured time first."""
    exact = Decimal(str(seconds))
    if 0 < exact < 1:
        return f"{_plain(exact * 1000)}ms"
    minutes, rest = divmod(exact, 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{_plain(amount)}{unit}" for amount, unit in parts if amount) or "0s"


def parse_share(text: str) -> float:
    """A fraction, from `50%` or `0.5`."""
    match = re.fullmatch(rf"\+?({_NUMBER})\s*(%?)", _tidy(text))
    if not match:
        raise ValueError("expected a share, such as 50% or 0.5")
    number = Decimal(match[1])
    if not match[2] and number >= 1:
        raise ValueError(f"{match[1]} is ambiguous; write it with a percent sign, as in {match[1]}%")
    return float(number / 100 if match[2] else number)


def format_share(share: float) -> str:
    return f"{_plain(Decimal(str(share)) * 100)}%"


def parse_count(text: str) -> int:
    """A whole number, from `2000000`, `2_000_000`, `2,000,000`, `2e6` or `2M`."""
    text = _tidy(text).replace("_", "")
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
        text = text.replace(",", "")
    if re.fullmatch(r"\d{1,3}\.\d{3}", text):
        raise ValueError(f"{text} is ambiguous; write a whole number without a point")
    match = re.fullmatch(rf"([+-]?{_NUMBER})\s*([kmb]?)", text)
    if not match or (count := Decimal(match[1]) * _MULTIPLES[match[2]]) != int(count):
        raise ValueError("expected a whole number, such as 8, 2_000_000 or 2M")
    return int(count)


def parse_range(text: str) -> tuple[int, int]:
    """Both ends, from `128`, `64-256` or `64..256`."""
    match = re.fullmatch(r"([\w.]+?)(?:\s*(?:-|\N{EN DASH}|\.\.)\s*(\w[\w.]*))?", _tidy(text))
    if not match:
        raise ValueError("expected a number or a range, such as 128 or 64-256")
    return parse_count(match[1]), parse_count(match[2] or match[1])


def format_range(ends: tuple[int, int]) -> int | str:
    low, high = ends
    return low if low == high else f"{low}-{high}"


def _tidy(text: str) -> str:
    if len(text) > _LONGEST:
        raise ValueError(f"is too long for a quantity; use at most {_LONGEST} characters")
    return text.strip().lower()


def _plain(number: Decimal) -> str:
    return f"{number.normalize():f}"
