"""The figure that a campaign's goal asks about, in absolute terms, before and after."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from arbor_cli.view import points as words
from arbor_cli.view import wording
from arbor_schemas.analysis import metrics
from arbor_schemas.measurements import Measurement
from arbor_schemas.spec import Goal
from arbor_schemas.state import State
from arbor_schemas.views import measuring, points, summary
from arbor_schemas.views.points import Point


class Figures(NamedTuple):
    name: str  # with its unit
    before: str  # empty if it was not measured
    after: str  # empty too if the command is unchanged

    def __str__(self) -> str:
        return f"{self.name}: {' -> '.join(filter(None, (self.before, self.after)))}" if self.before else ""


def measured_points(state: State) -> tuple[Point | None, Point | None]:
    """The original's, and the changed command's if there is one. In a `compare`, A's and B's."""
    if state.started.mode != "tune":
        before, after = measuring.compared(state)
    else:
        before, after = points.before_and_after(state)
        after = after if points.is_changed(state) else None
    return before.point if before else None, after.point if after else None


def figures(state: State) -> Figures:
    goal = state.spec.goal
    before, after = measured_points(state)
    rate = f"tokens/s per {words.device_name(state)}"
    if goal.chooses_loads:
        name = "capacity" if goal.limits else "throughput at the highest load"
        return Figures(f"{name}, {rate}", _within_limits(before), _within_limits(after))
    if goal.metric == "throughput" or state.started.mode != "tune":
        return Figures(f"throughput, {rate}", _throughput(before), _throughput(after))
    name = f"goodput, {rate}" if goal.metric == "goodput" else f"{words.latency_name(goal.metric)}, ms"
    original, changed = points.compared_launches(state, summary.best_node(state))
    return Figures(name, _mean(original, goal), _mean(changed, goal) if after else "")


def _throughput(point: Point | None) -> str:
    return wording.number(point["throughput"]) if point else ""


def _within_limits(point: Point | None) -> str:
    return "none" if point and not point["limits_met"] else _throughput(point)


def _mean(launches: Sequence[Measurement], goal: Goal) -> str:
    """Of goodput, or of a latency."""
    values = [value for launch in launches if launch.runs and (value := _value(launch, goal)) is not None]
    return wording.number(fmean(values)) if values else ""


def _value(launch: Measurement, goal: Goal) -> float | None:
    if goal.metric == "goodput":
        return metrics.goodput(launch.runs[0], goal.limits) / max(1, launch.devices)
    seconds = metrics.latency(launch.runs[0], goal.metric)
    return None if seconds is None else 1000 * seconds
