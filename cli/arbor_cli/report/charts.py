"""The charts, as plotly.js takes them."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import Literal, get_args

from arbor_cli.printable import escape_unprintable
from arbor_cli.report.facts import Facts, speed_by_concurrency
from arbor_cli.report.figures import Json, axis, figure, marker_style
from arbor_cli.report.markers import MARKERS, Marker
from arbor_cli.report.standings import Standing
from arbor_cli.view import wording
from arbor_schemas.analysis import metrics
from arbor_schemas.measurements import Sample
from arbor_schemas.profiles import Category, Phase
from arbor_schemas.state import ROOT, Node, State, Steering, Trial
from arbor_schemas.views import summary

_MAX_REQUESTS_SHOWN = 100
_LEAST_GAIN_RANGE = (0.95, 1.05)  # or noise would fill the chart, and look like a gain
_CATEGORY_COLOURS = (
    "#1b64c8",
    "#e69f00",
    "#087a55",
    "#cc79a7",
    "#56b4e9",
    "#c4320a",
    "#7f56d9",
    "#8c6d31",
    "#0e7090",
    "#b5bd3a",
    "#98a2b3",
)
_PHASE_COLOURS = ("#cfd4dc", "#8ab4e8", "#234a7d")
_COLOURS = {
    **dict(zip(get_args(Category), _CATEGORY_COLOURS, strict=True)),
    **dict(zip(get_args(Phase), _PHASE_COLOURS, strict=True)),
}


def frontier(facts: Facts) -> Json | None:
    """Throughput against each user's speed, with a point for each concurrency."""
    curves = [_curve(facts, ROOT, "original", MARKERS["original"])]
    if facts.state.keeps:
        node = summary.best_node(facts.state) or facts.state.baseline
        curves.append(_curve(facts, node, "with the kept changes", MARKERS["kept"]))
    layout = {"xaxis": axis("tokens/s for each user (1/TPOT)"), "yaxis": axis("tokens/s per device")}
    return figure(curves, layout)


def _curve(facts: Facts, node: int, name: str, marker: Marker) -> Json:
    speeds = speed_by_concurrency(facts.unbiased_trials(node))
    concurrencies = sorted((level for level in speeds if speeds[level].tpot), key=lambda level: level or 0)
    points = [speeds[level] for level in concurrencies]
    return {
        "mode": "lines+markers+text",
        "x": [1 / speed.tpot for speed in points if speed.tpot],
        "y": [speed.throughput for speed in points],
        "text": [str(level or "fixed rate") for level in concurrencies],
        "textposition": "top right",
        "cliponaxis": False,
        "hovertext": [f"mean of {wording.launches(speed.launches)}" for speed in points],
        "hovertemplate": "%{y:.4~r} tokens/s, %{x:.3~r} for each user<br>%{hovertext}<extra></extra>",
        "name": name,
        "marker": marker_style(marker.symbol, marker.colour, 11),
    }


def gain_over_time(facts: Facts) -> Json | None:
    if facts.ratios_mislead or not (any(facts.counted_ratios[1:]) or facts.keeps):
        return None
    screenings = [_screenings(facts, standing) for standing in ("left_out", "open", "kept")]
    gain_axis = {"title": {"text": "gain"}, "ticksuffix": "x", "autorangeoptions": {"include": _LEAST_GAIN_RANGE}}
    layout = {"xaxis": axis("minutes into the campaign"), "yaxis": gain_axis}
    lines = [_steering_line(steering, in_legend=number == 0) for number, steering in enumerate(facts.state.steerings)]
    return figure([*screenings, _confirmed_gain(facts), _final_gains(facts.state)], layout | {"shapes": lines})


def _steering_line(steering: Steering, in_legend: bool) -> Json:
    minute = steering.elapsed / 60
    return {
        "type": "line",
        "name": "steered",
        "showlegend": in_legend,
        "line": {"color": "var(--amber)", "dash": "dot", "width": 1.5},
        "x0": minute,
        "x1": minute,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
    }


def _end_minute(trial: Trial) -> float:
    """Minutes into the campaign, not counting any wait for a device."""
    seconds = trial.measurement.seconds if trial.measurement else 0
    return (trial.ordered_at + seconds) / 60


def _screenings(facts: Facts, standing: Standing) -> Json:
    nodes = [
        node for node in facts.state.nodes if facts.standings[node.id] == standing and facts.counted_ratios[node.id]
    ]
    size = 9 if len(facts.state.nodes) < 100 else 6
    return {
        "name": f"screened: {wording.words(standing)}",
        "mode": "markers",
        "marker": marker_style(MARKERS[standing].symbol, MARKERS[standing].colour, size),
        "x": [_end_minute(facts.trials_by_node[node.id][0]) for node in nodes],
        "y": [facts.screening_ratios[node.id] for node in nodes],
        "customdata": [node.id for node in nodes],
        "hovertext": [_hover_label(node) for node in nodes],
        "hovertemplate": "%{y:.2f}x %{hovertext}<extra></extra>",
    }


def _confirmed_gain(facts: Facts) -> Json:
    minutes = [0.0]
    gains = [1.0]
    for keep in facts.keeps:
        minutes.append(max(_end_minute(facts.state.trials[trial]) for trial in keep.trials))
        gains.append(gains[-1] * keep.gain.ratio)
    return {
        "name": "confirmed so far",
        "mode": "lines",
        "line": {"shape": "hv", "color": MARKERS["kept"].colour},
        "x": [*minutes, max(minutes[-1], facts.state.elapsed / 60)],
        "y": [*gains, gains[-1]],
        "hoverinfo": "skip",
    }


def _final_gains(state: State) -> Json:
    """One for each result. A reopened campaign may have had several, and may have repeated one."""
    results = filter(None, [*(reopening.result for reopening in state.reopenings), state.result])
    by_trials = {result.trials: result.gain for result in results if result.gain and result.trials}
    gains = by_trials.values()
    return {
        "name": "final comparison",
        "mode": "markers",
        "marker": marker_style("star", "var(--ink)", 13),
        "x": [max(_end_minute(state.trials[trial]) for trial in trials) for trials in by_trials],
        "y": [gain.ratio for gain in gains],
        "error_y": {
            "array": [gain.high - gain.ratio for gain in gains],
            "arrayminus": [gain.ratio - gain.low for gain in gains],
            "color": "var(--ink)",
        },
        "hovertext": list(map(str, gains)),
        "hoverinfo": "text",
    }


def bottlenecks(facts: Facts, breakdown: Literal["categories", "phases"]) -> Json | None:
    """A stacked bar for each profiled node."""
    shares_by_label = {}
    for node, profile in facts.profiles_by_node.items():
        if shares := getattr(profile, breakdown):
            shares_by_label["original" if node == ROOT else f"#{node}"] = shares
    bars = []
    for part in _COLOURS:
        part_shares = [shares.get(part, 0) for shares in shares_by_label.values()]
        if any(part_shares):
            bars.append(_bar(part, list(shares_by_label), part_shares))
    layout = {
        "xaxis": {"tickformat": ".0%"},
        "yaxis": {"type": "category", "autorange": "reversed", "ticksuffix": " "},  # else plotly reads #4 as a number
        "barmode": "stack",
        "uniformtext": {"mode": "hide", "minsize": 11},
    }
    return figure(bars, layout, height=130 + 40 * len(shares_by_label))


def _bar(part: str, labels: list[str], shares: list[float]) -> Json:
    return {
        "type": "bar",
        "orientation": "h",
        "name": part,
        "marker": {"color": _COLOURS[part], "line": {"color": "var(--paper)", "width": 1}},
        "x": shares,
        "y": labels,
        "text": [f"{part} {share:.0%}" if share > 0.3 else f"{share:.0%}" for share in shares],
        "textposition": "inside",
        "textangle": 0,
        "insidetextanchor": "middle",
        "hovertemplate": f"{part} %{{x:.1%}}<extra></extra>",
    }


def request_latencies(trials: Sequence[Trial]) -> Json:
    """TTFT and TPOT of evenly spaced requests of the workload. page.js plots them beside the original's."""
    samples: list[Sample] = []
    for trial in trials:
        if trial.is_evidence and trial.measurement and trial.measurement.runs:
            samples += metrics.completed_requests(trial.measurement.runs[0])
    step = max(1, math.ceil(len(samples) / _MAX_REQUESTS_SHOWN))
    return {"x": _milliseconds(samples[::step], "ttft"), "y": _milliseconds(samples[::step], "tpot")}


def _milliseconds(samples: Sequence[Sample], latency: str) -> list[float]:
    return [round(1000 * (metrics.request_latency(sample, latency) or 0), 2) for sample in samples]


def _hover_label(node: Node) -> str:
    """Escaped, since plotly interprets some HTML in labels."""
    lines = textwrap.wrap(escape_unprintable(f"#{node.id} {node.title}"), 40, max_lines=5, break_on_hyphens=False)
    return "<br>".join(html.escape(line, quote=False) for line in lines)
