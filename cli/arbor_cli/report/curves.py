"""The charts of a campaign whose loads Arbor chose: the original's curve beside the result's."""

from collections.abc import Sequence
from typing import NamedTuple

from arbor_cli.report.facts import Facts
from arbor_cli.report.figures import Json, axis, figure
from arbor_cli.report.markers import MARKERS
from arbor_cli.view import points as words
from arbor_cli.view import wording
from arbor_schemas.spec import Goal, Latency
from arbor_schemas.views.points import Point, is_changed

_LIMIT_COLOUR = "var(--bad)"
_WIDE_RANGE = 20  # times; figures that span more than this get a logarithmic axis


class Curve(NamedTuple):
    name: str
    points: list[Point]
    symbol: str
    colour: str


def shown(facts: Facts) -> list[Curve]:
    curves = []
    if facts.before:
        curves.append(Curve("before", facts.before.curve, "square", MARKERS["original"].colour))
    if facts.after and (is_changed(facts.state) or facts.state.started.rival):
        curves.append(Curve("after", facts.after.curve, "circle", MARKERS["kept"].colour))
    return curves


def latency_names(goal: Goal) -> list[Latency]:
    """The two usual ones, and any other that has a limit."""
    usual: list[Latency] = ["ttft_p95", "tpot_p95"]
    return list(dict.fromkeys([*usual, *goal.limits]))


def throughput_against_user_speed(facts: Facts) -> Json | None:
    traces = []
    for curve in shown(facts):
        speeds = [point["user_speed"] for point in curve.points]
        traces.append(_trace(facts, curve, speeds, [point["throughput"] for point in curve.points]))
    layout = {"xaxis": axis("tokens/s per user"), "yaxis": axis(f"tokens/s per {words.device_name(facts.state)}")}
    return figure(traces, layout)


def latency_against_load(facts: Facts, name: Latency) -> Json | None:
    spec = facts.state.spec
    traces = []
    for curve in shown(facts):
        timed = curve._replace(points=[point for point in curve.points if _milliseconds(point, name)])
        loads = [point["load"] or 0 for point in timed.points]
        traces.append(_trace(facts, timed, loads, [_milliseconds(point, name) for point in timed.points]))
    all_loads = [load for trace in traces for load in trace["x"]]
    if all_loads and name in spec.goal.limits:
        traces.append(_limit_line(spec.goal.limits[name], all_loads))
    times = [time for trace in traces for time in trace["y"]]
    layout = {
        "xaxis": _fitting_axis(words.load_unit(spec), all_loads),
        "yaxis": _fitting_axis(f"{words.latency_name(name)}, ms", times),
    }
    return figure(traces, layout)


def _milliseconds(point: Point, name: Latency) -> float:
    seconds = {"ttft_p95": point["ttft_p95"], "tpot_p95": point["tpot_p95"], **point["latencies"]}
    return 1000 * (seconds.get(name) or 0)


def _trace(facts: Facts, curve: Curve, x: list[float], y: list[float]) -> Json:
    device = words.device_name(facts.state)
    labels = [words.point_line(point, facts.state.spec, device) for point in curve.points]
    fills = [curve.colour if point["limits_met"] else "var(--paper)" for point in curve.points]
    return {
        "name": curve.name,
        "mode": "lines+markers",
        "x": x,
        "y": y,
        "line": {"color": curve.colour},
        "marker": {"symbol": curve.symbol, "size": 9, "color": fills, "line": {"color": curve.colour, "width": 1.5}},
        "cliponaxis": False,
        "hovertext": [label.replace(", ", "<br>") for label in labels],
        "hoverinfo": "text",
    }


def _limit_line(seconds: float, loads: Sequence[float]) -> Json:
    return {
        "name": f"limit, {wording.milliseconds(seconds)}",
        "mode": "lines",
        "x": [min(loads) / 1.1, max(loads) * 1.1],
        "y": [1000 * seconds] * 2,
        "line": {"color": _LIMIT_COLOUR, "dash": "dash", "width": 1.5},
        "hoverinfo": "skip",
    }


def _fitting_axis(title: str, values: Sequence[float]) -> Json:
    is_wide = bool(values) and max(values) > _WIDE_RANGE * min(values)
    return {"title": {"text": title}, "type": "log", "minorloglabels": "complete"} if is_wide else axis(title)
