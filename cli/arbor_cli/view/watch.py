"""Follows a campaign to its end: a live view on a terminal, plain lines anywhere else."""

import asyncio
from collections import deque
from collections.abc import Sequence

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from arbor_cli.printable import escape_unprintable
from arbor_cli.signals import first
from arbor_cli.view import absence, progress, text
from arbor_cli.view.tree import tree_lines
from arbor_cli.view.updates import describe_changes
from arbor_eventstore.log import Log
from arbor_schemas.state import State
from arbor_schemas.views.summary import node_rows, waiting_for

_REFRESH_INTERVAL = 1.0  # seconds; the view shares cores with the server that is being measured
_STALL_TIMEOUT = 3.0  # seconds without an event, after which a fleet's members are pinged
_RECENT_LINES = 4


class _StallMonitor:
    """Finds out which of a fleet's members are absent, whenever the campaign makes no progress."""

    def __init__(self, log: Log, campaign: str) -> None:
        self._log = log
        self._campaign = campaign
        self.absent: str | None = None

    async def run(self, print_changes: bool) -> None:
        last_printed = None
        while True:
            state = self._log.states[self._campaign]
            await asyncio.sleep(_STALL_TIMEOUT)
            if self._log.states[self._campaign] is not state:
                self.absent = None
                continue
            self.absent = await absence.absentees(self._log, state)
            awaited = self.absent or waiting_for(state)
            if print_changes and awaited and awaited != last_printed:
                text.print_notice(f"Waiting for {awaited}")
                last_printed = awaited


async def watch(log: Log, campaign: str) -> None:
    """Returns when the campaign has ended or is paused."""
    console = Console(stderr=True)
    monitor = _StallMonitor(log, campaign)
    view = _show_live(log, campaign, console, monitor) if console.is_interactive else _print_updates(log, campaign)
    if log.states[campaign].started.fleet:
        await first(view, monitor.run(print_changes=not console.is_interactive))
    else:
        await view


def _has_halted(state: State) -> bool:
    awaits_review = any(trial.pending and trial.measurement for trial in state.trials)
    return state.result is not None or (state.paused is not None and not awaits_review)


async def _print_updates(log: Log, campaign: str) -> None:
    shown = log.states[campaign]

    def has_changed() -> bool:
        return log.states[campaign] is not shown

    text.print_notice(*progress.header(shown, log.now()))
    while not _has_halted(shown):
        await log.until(has_changed)
        latest = log.states[campaign]
        if lines := describe_changes(shown, latest):
            text.print_notice(*lines)
        shown = latest


async def _show_live(log: Log, campaign: str, console: Console, monitor: _StallMonitor) -> None:
    shown = log.states[campaign]
    tree = tree_lines(node_rows(shown))
    recent = deque[str](maxlen=_RECENT_LINES)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while not _has_halted(shown):
            overview = absence.overview(shown, log.now(), monitor.absent)
            live.update(live_frame(overview, tree, recent, console.height), refresh=True)
            await log.until(lambda: False, _REFRESH_INTERVAL)  # a sleep that fails if the log is lost
            latest = log.states[campaign]
            if latest is not shown:
                recent.extend(describe_changes(shown, latest))
                tree = tree_lines(node_rows(latest))
                shown = latest
    console.print(Group(*map(_cropped, tree), Text()))


def live_frame(overview: list[str], tree: list[Text], recent: Sequence[str], height: int) -> Group:
    """A tree that is too tall loses its top, since the search works at the bottom."""
    header = [Text(escape_unprintable(line)) for line in overview]
    header[0].stylize("bold")
    footer = [Text(escape_unprintable(line), "dim") for line in recent]
    blank = Text()
    max_lines = height - 1  # the cursor takes the last line
    tree_height = max(2, max_lines - len(header) - len(footer) - 2)  # a blank line on each side of the tree
    if len(tree) > tree_height:
        hidden = len(tree) - tree_height + 1
        tree = [Text(f"… {hidden} more above; arbor tree shows all", "dim"), *tree[hidden:]]
    lines = [*header, blank, *tree, blank, *footer]
    return Group(*map(_cropped, lines[:max_lines]))


def _cropped(line: Text) -> Text:
    return Text.assemble(line, no_wrap=True, overflow="ellipsis")
