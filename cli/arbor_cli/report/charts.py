"""The charts, as plotly.js takes them."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import Any, get_args

from arbor_cli.report.facts import Facts, Speed, ended, speeds
from arbor_cli.report.outline import MARKS
from arbor_cli.view.text import count, plain
from arbor_schemas.analysis import metrics
from arbor_schemas.profiles import Category, Phase
from arbor_schemas.state import ROOT, Node, Outcome, Trial

Json = dict[str, Any]

_BEFORE, _AFTER = MARKS["baseline"], MARKS["kept"]
_MOST_REQUESTS = 100
_PALETTE = "#1b64c8 #e69f00 #087a55 #cc79a7 #56b4e9 #c4320a #7f56d9 #8c6d31 #0e7090 #b5bd3a #98a2b3".split()  # noqa: SIM905
_COLOURS = dict(zip(get_args(Category), _PALETTE, strict=True)) | dict(
    zip(get_args(Phase), ("#cfd4dc", "#8ab4e8", "#234a7d"), strict=True)
)


def frontier(facts: Facts) -> Json | None:
    arms = [("original", ROOT, _BEFORE), ("with the kept changes", facts.state.baseline, _AFTER)]
    lines = [
        _curve(speeds(facts.fresh(node))) | {"name": name, "marker": _marker(mark.symbol, mark.colour, 11)}
        for name, node, mark in arms[: 2 if facts.state.keeps else 1]
    ]
    layout = {"xaxis": _axis("tokens/s for each user (1/TPOT)"), "yaxis": _axis("tokens/s per device")}
    return _figure(lines, layout)


def _curve(levels: dict[int | None, Speed]) -> Json:
    points = sorted((level or 0, 1 / s.tpot, s.throughput, s.launches) for level, s in levels.items() if s.tpot)
    return {
        "mode": "lines+markers+text",
        "x": [point[1] for point in points],
        "y": [point[2] for point in points],
        "text": [str(point[0] or "fixed rate") for point in points],
        "textposition": "top right",
        "cliponaxis": False,
        "hovertext": [f"mean of {count(point[3], 'launch', 'launches')}" for point in points],
        "hovertemplate": "%{y:.4~r} tokens/s, %{x:.3~r} for each user<br>%{hovertext}<extra></extra>",
    }


def progress(facts: Facts) -> Json | None:
    screens = [_screens(facts, outcome) for outcome in ("reverted", "crashed", "open", "rolled_back", "kept")]
    layout = {"xaxis": _axis("minutes into the campaign"), "yaxis": {"title": {"text": "gain"}, "ticksuffix": "x"}}
    return _figure([*screens, _confirmed(facts), _headline(facts)], layout) if any(facts.ratios[1:]) else None


def _screens(facts: Facts, outcome: Outcome) -> Json:
    nodes = [node for node in facts.state.nodes if node.outcome == outcome and facts.ratios[node.id]]
    return {
        "name": f"screened: {outcome.replace('_', ' ')}",
        "mode": "markers",
        "marker": _marker(MARKS[outcome].symbol, MARKS[outcome].colour, 9 if len(facts.ratios) < 100 else 6),
        "x": [ended(facts.trials[node.id][0]) / 60 for node in nodes],
        "y": [facts.ratios[node.id] for node in nodes],
        "customdata": [node.id for node in nodes],
        "hovertext": [_label(node) for node in nodes],
        "hovertemplate": "%{y:.2f}x %{hovertext}<extra></extra>",
    }


def _confirmed(facts: Facts) -> Json:
    times, gains = [0.0], [1.0]
    for keep in facts.keeps:
        times.append(max(ended(facts.state.trials[trial]) for trial in keep.trials) / 60)
        gains.append(gains[-1] * keep.gain.ratio)
    return {
        "name": "confirmed so far",
        "mode": "lines",
        "line": {"shape": "hv", "color": _AFTER.colour},
        "x": [*times, max(times[-1], facts.state.elapsed / 60)],
        "y": [*gains, gains[-1]],
        "hoverinfo": "skip",
    }


def _headline(facts: Facts) -> Json:
    if not (facts.state.result and (gain := facts.state.result.gain)):
        return {"x": []}
    return {
        "name": "final comparison",
        "mode": "markers",
        "marker": _marker("star", "#101828", 13),
        "x": [facts.state.elapsed / 60],
        "y": [gain.ratio],
        "error_y": {"array": [gain.high - gain.ratio], "arrayminus": [gain.ratio - gain.low], "color": "#101828"},
        "hovertext": [str(gain)],
        "hoverinfo": "text",
    }


def bottlenecks(facts: Facts, kind: str) -> Json | None:
    """`kind` is `categories` or `phases`."""
    rows = {node: shares for node, profile in facts.profiles.items() if (shares := getattr(profile, kind))}
    labels = ["original" if node == ROOT else f"#{node}" for node in rows]
    parts = [part for part in _COLOURS if any(shares.get(part) for shares in rows.values())]
    bars = [_bar(part, labels, [shares.get(part, 0) for shares in rows.values()]) for part in parts]
    names = {"type": "category", "autorange": "reversed", "ticksuffix": " "}  # or plotly reads #4 as a number
    axes = {"xaxis": {"tickformat": ".0%"}, "yaxis": names}
    figure = _figure(bars, axes | {"barmode": "stack", "uniformtext": {"mode": "hide", "minsize": 11}})
    return figure and figure | {"height": 130 + 40 * len(rows)}


def _bar(part: str, labels: list[str], shares: list[float]) -> Json:
    return {
        "type": "bar",
        "orientation": "h",
        "name": part,
        "marker": {"color": _COLOURS[part], "line": {"color": "white", "width": 1}},
        "x": shares,
        "y": labels,
        "text": [f"{part} {share:.0%}" if share > 0.3 else f"{share:.0%}" for share in shares],
        "textposition": "inside",
        "textangle": 0,
        "insidetextanchor": "middle",
        "hovertemplate": f"{part} %{{x:.1%}}<extra></extra>",
    }


def requests(trials: Sequence[Trial]) -> Json:
    """The workload's requests, thinned evenly. The page sets them beside the original's."""
    runs = (run for trial in trials if trial.stands and trial.measurement for run in trial.measurement.runs[:1])
    samples = [sample for run in runs for sample in metrics.completed(run)]
    shown = samples[:: max(1, math.ceil(len(samples) / _MOST_REQUESTS))]
    x, y = ([round(1000 * (metrics.timing(s, name) or 0), 2) for s in shown] for name in ("ttft", "tpot"))
    return {"x": x, "y": y}


def _label(node: Node) -> str:
    """Plotly reads some HTML in its labels."""
    lines = textwrap.wrap(plain(f"#{node.id} {node.title}"), 40, max_lines=5, break_on_hyphens=False)
    return "<br>".join(html.escape(line, quote=False) for line in lines)


def _marker(symbol: str, colour: str, size: int) -> Json:
    return {"symbol": symbol, "color": colour, "size": size}


def _axis(title: str) -> Json:
    return {"title": {"text": title}, "rangemode": "tozero"}


def _figure(traces: Sequence[Json], layout: Json) -> Json | None:
    drawn = [trace for trace in traces if trace["x"]]
    return {"data": drawn, "layout": layout, "height": 360} if drawn else None
