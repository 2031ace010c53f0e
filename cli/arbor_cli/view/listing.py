"""`arbor list`: a row for each campaign, or a few lines where the terminal is too narrow for that."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import PurePath
from typing import Any, NamedTuple

from arbor_cli.view import fitting, goal_figures, headline, text, wording
from arbor_cli.view.goal_figures import Figures
from arbor_schemas.state import ROOT, State
from arbor_schemas.views import summary

_COLUMNS = ["ID", "name", "started", "status", "launches", "model", "engine", "figure", "before", "after", "outcome"]


class Entry(NamedTuple):
    campaign: str
    name: str
    started: str
    status: str
    launches: int
    model: str
    engine: str
    figures: Figures
    outcome: str


def entry(state: State, running: bool, absent: str | None) -> Entry:
    """`absent` names the members of a fleet that the campaign is waiting for."""
    survey = state.survey
    return Entry(
        campaign=state.id,
        name=state.spec.name,
        started=start_time(state),
        status=summary.status(state, running),
        launches=state.launches,
        model=_short_model(survey.model) if survey else "",
        engine=f"{survey.engine} {survey.version}".strip() if survey else "",
        figures=goal_figures.figures(state),
        outcome=_outcome(state, running, absent),
    )


def start_time(state: State) -> str:
    return local_time(state.started_at)


def local_time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).strftime("%Y-%m-%d %H:%M")


def context_json(state: State) -> dict[str, Any]:
    """What `list --json` adds to a campaign's object."""
    survey = state.survey
    return {
        "started_at": state.started_at,
        "model": (survey and survey.model) or None,
        "engine": survey and survey.engine,
        "engine_version": (survey and survey.version) or None,
        "hardware": (survey and survey.hardware.name) or None,
    }


def _short_model(model: str) -> str:
    return PurePath(model).name if model.startswith(("/", ".", "~")) else model


def _outcome(state: State, running: bool, absent: str | None) -> str:
    if state.result:
        return headline.short_outcome(state)
    waiting = f"waiting for {absent or summary.waiting_for(state)}" if running else ""
    so_far = "the best so far" if state.baseline != ROOT else ""
    return _joined("; ", so_far, headline.short_limits(state), waiting)


def print_entries(entries: Sequence[Entry]) -> None:
    rows = [_row(entry) for entry in entries]
    if fitting.table_fits([_COLUMNS, *rows]):
        text.print_table(_COLUMNS, rows)
    else:
        lines = [line for entry in entries for line in ("", *_paragraph(entry))]
        text.print_lines(lines[1:])


def _row(entry: Entry) -> list[str]:
    figures = entry.figures if entry.figures.before else ("", "", "")
    progress = entry.started, entry.status, str(entry.launches)
    return [entry.campaign, entry.name, *progress, entry.model, entry.engine, *figures, entry.outcome]


def _paragraph(entry: Entry) -> Iterator[str]:
    progress = f"{entry.status}, {wording.launches(entry.launches)}"
    yield from fitting.wrapped(f"{entry.campaign}  {entry.name}  {entry.started}  {progress}", hang=4)
    for line in _joined(" on ", entry.model, entry.engine), _joined("; ", str(entry.figures), entry.outcome):
        if line:
            yield from fitting.wrapped(line, indent=2)


def _joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))
