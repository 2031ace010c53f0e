"""`arbor diff`: two campaigns in two columns."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from arbor_cli.printable import escape_unprintable
from arbor_cli.view import differences, fitting, goal_figures, headline, listing, wording
from arbor_cli.view import points as words
from arbor_schemas.settings import describe
from arbor_schemas.state import State
from arbor_schemas.units import format_range, format_share
from arbor_schemas.views import frontier
from arbor_schemas.views.accuracy import accuracy_summary
from arbor_schemas.views.points import Point

Facts = dict[str, str]  # by label; an empty one is not shown

_UNPAIRED = (
    "The two were not measured in pairs, so a difference between them may be drift or noise. "
    "For a ratio with an interval, run arbor compare on their commands."
)
_DIGEST_LENGTH = 12
_NARROWEST_COLUMN = 8
_GAP = "  "


def lines(states: Sequence[State], sides: Sequence[dict[str, Any]]) -> Iterator[str]:
    a, b = map(_sections, states, sides)
    yield from _columns([row for heading in a for row in _rows(heading, a[heading], b[heading])])
    yield ""
    if caveats := list(differences.caveats(*sides)):
        yield "The figures are not comparable:"
        for caveat in caveats:
            yield from fitting.wrapped(caveat.message, indent=2)
    else:
        yield from fitting.wrapped(_UNPAIRED, hang=0)


def _sections(state: State, side: dict[str, Any]) -> dict[str, Facts]:
    host, engine = side["host"], side["engine"]
    return {
        "Campaign": {
            "ID": state.id,
            "name": state.spec.name,
            "started": listing.start_time(state),
            "status": f"{side['status']}, {wording.launches(state.launches)}",
            "mode": "" if side["mode"] == "tune" else side["mode"],
        },
        "Host": {
            "hardware": _plain(host["hardware"]),
            "memory": f"{host['memory'] / 2**30:.1f} GiB" if host["memory"] else "",
            "cores": _plain(host["cores"]),
        },
        "Engine": {
            "engine": _plain(engine["name"]),
            "version": _plain(engine["version"]),
            "model": _plain(engine["model"]),
            "command": engine["url"] or shlex.join(engine["command"]),
            "compared with": shlex.join(engine["rival_command"] or ()),
            **{f"${name}": value or "''" for name, value in engine["env"].items()},
        },
        "Workload": _workload(state, side["workload"]),
        "Goal": _goal(state),
        "Changes": _changes(state, side),
        "Figures": _figures(state, side["before"], side["after"]),
    }


def _workload(state: State, fields: dict[str, Any]) -> Facts:
    workload = state.spec.workload
    return {name: _plain(value) for name, value in fields.items()} | {
        "input_tokens": str(format_range(workload.input_tokens)),
        "output_tokens": str(format_range(workload.output_tokens)),
        "shared_prefix": _plain(workload.shared_prefix or None),
        "request_timeout": wording.duration(workload.request_timeout),
        "soak": wording.duration(workload.soak) if workload.soak else "",
        "dataset_digest": _plain(fields["dataset_digest"])[:_DIGEST_LENGTH],
    }


def _goal(state: State) -> Facts:
    goal = state.spec.goal
    accuracy = goal.accuracy
    task = accuracy.dataset or shlex.join(accuracy.command or ())
    return {
        "metric": goal.metric,
        "limits": words.latencies_text(goal.limits),
        "target_gain": format_share(goal.target_gain) if goal.target_gain else "",
        "max_kl": f"{accuracy.max_kl:g}",
        "accuracy task": task,
        "max_drop": format_share(accuracy.max_drop) if task else "",
        "allow": _plain(goal.allow),
        "frozen": _plain(goal.frozen),
        "banned": _plain(state.bans),
    }


def _changes(state: State, side: dict[str, Any]) -> Facts:
    facts = {}
    for change in side["changes"]:
        earlier = "" if change["from"] is None else f"{_plain(change['from'])} -> "
        digest = side["patches"].get(change["setting"])  # a patch's number says nothing outside its campaign
        value = digest[:_DIGEST_LENGTH] if digest else _plain(change["to"])
        facts[describe({change["setting"]: True})] = earlier + value
    parts = (segment for segment in frontier.segments(state) if segment.kind == "part")
    return facts | {f"at {part.label}": describe(part.settings) for part in parts}


def _figures(state: State, before: Point | None, after: Point | None) -> Facts:
    """Each is the original's, and then the changed command's."""
    measured = [_point_facts(state, point) for point in (before, after) if point]
    if not measured:
        return {}
    facts = {label: " -> ".join(dict.fromkeys(point[label] for point in measured)) for label in measured[0]}
    goal = goal_figures.figures(state)
    if state.started.mode == "tune" and not state.spec.goal.chooses_loads:
        facts.setdefault(goal.name, " -> ".join(filter(None, (goal.before, goal.after))))
    facts["accuracy"] = _accuracy(state) if after and state.started.mode == "tune" else ""
    return facts | {"outcome": headline.short_outcome(state) if state.result else ""}


def _point_facts(state: State, point: Point) -> Facts:
    verdict = "met" if point["limits_met"] else "missed"
    return {
        words.load_unit(state.spec): words.load_number(point["load"]),
        "devices": "" if state.started.url else str(point["devices"]),
        f"throughput, tokens/s per {words.device_name(state)}": wording.number(point["throughput"]),
        "TTFT p95, ms": wording.milliseconds(point["ttft_p95"]).removesuffix(" ms"),
        "TPOT p95, ms": wording.milliseconds(point["tpot_p95"]).removesuffix(" ms"),
        "limits": verdict if state.spec.goal.limits else "",
    }


def _accuracy(state: State) -> str:
    accuracy = accuracy_summary(state)
    if not accuracy["checked"]:
        return "not checked"
    measured = {"KL": accuracy["kl"], "task score": accuracy["score"]}
    return ", ".join(f"{name} {value:.3g}" for name, value in measured.items() if value is not None)


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, dict):
        return ", ".join(f"{name} {item}" for name, item in value.items() if item is not None)
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)


def _rows(heading: str, a: Facts, b: Facts) -> Iterator[tuple[str, str, str]]:
    """A star marks a difference in what was run."""
    labels = [label for label in a | b if a.get(label) or b.get(label)]
    yield heading if labels else f"{heading}: none", "", ""
    for label in labels:
        differs = a.get(label, "") != b.get(label, "") and heading not in ("Campaign", "Figures")
        yield f"{'*' if differs else ' '} {label}", a.get(label) or "-", b.get(label) or "-"


def _columns(rows: Sequence[tuple[str, str, str]]) -> Iterator[str]:
    """Long cells are wrapped, so that nothing is cut."""
    escaped = [[escape_unprintable(cell) for cell in row] for row in rows]
    label, a, b = (max(map(cell_len, column)) for column in zip(*escaped, strict=True))
    room = fitting.width() - 2 * len(_GAP)
    label = min(label, room // 2)
    value = max(_NARROWEST_COLUMN, (room - label) // 2)
    widths = label, min(a, value), min(b, value)
    console = Console()
    for row in escaped:
        cells = [[part.plain for part in Text(cell).wrap(console, n)] for cell, n in zip(row, widths, strict=True)]
        for parts in zip_longest(*cells, fillvalue=""):
            yield _GAP.join(map(set_cell_size, parts, widths)).rstrip()
