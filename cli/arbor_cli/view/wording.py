"""Numbers and names as people read them, the same on the terminal and in the report."""

from arbor_schemas.spec import Goal
from arbor_schemas.units import format_duration


def count(amount: int, singular: str, plural: str = "") -> str:
    """As in `1 pair` and `2 pairs`."""
    if amount == 1:
        return f"1 {singular}"
    return f"{amount} {plural or singular + 's'}"


def launches(amount: int) -> str:
    return count(amount, "launch", "launches")


def duration(seconds: float) -> str:
    """To the nearest second."""
    return format_duration(max(0, round(seconds)))


def number(value: float | None) -> str:
    """Three significant digits, or all the whole ones."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def milliseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{number(1000 * seconds)} ms"


def ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}x"


def is_rate(goal: Goal) -> bool:
    """Whether the goal's metric is in tokens a second. Any other is a latency."""
    return goal.metric in ("throughput", "goodput", "capacity", "frontier")


def score(value: float, goal: Goal) -> str:
    """A launch's score in the metric's own unit. The score of a latency is its reciprocal."""
    if is_rate(goal):
        return f"{number(round(value, 5))} tokens/s"  # a score of nothing is stored as 1e-6
    return milliseconds(1 / value)


def words(identifier: str) -> str:
    """`rolled_back` becomes `rolled back`."""
    return identifier.replace("_", " ")


def with_reason(statement: str, reason: str) -> str:
    return f"{statement}: {reason}" if reason else statement
