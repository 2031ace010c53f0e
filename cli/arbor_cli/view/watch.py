"""Following a campaign to its end: a live view on a terminal, plain lines anywhere else."""

import asyncio

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from arbor_cli.signals import first
from arbor_cli.view import absence, progress, text
from arbor_cli.view.tree import branches
from arbor_cli.view.updates import news
from arbor_eventstore.log import Log
from arbor_schemas.state import State
from arbor_schemas.views.summary import node_rows, waiting_for

_FRAME = 1.0  # seconds; the view shares cores with what is measured
_RECENT = 4
_STUCK = 3.0  # seconds without an event, after which a fleet is asked who is there


class _HoldUp:
    """What a fleet's campaign is waiting for, whenever it stands still."""

    def __init__(self, log: Log, campaign: str) -> None:
        self._log, self._campaign = log, campaign
        self.absent: str | None = None

    async def follow(self, aloud: bool) -> None:
        said = None
        while True:
            state = self._log.states[self._campaign]
            await asyncio.sleep(_STUCK)
            still = self._log.states[self._campaign] is state
            self.absent = await absence.absentees(self._log, state) if still else None
            if aloud and still and (waiting := self.absent or waiting_for(state)) not in (said, None):
                text.print_notice(f"Waiting for {(said := waiting)}")


async def watch(log: Log, campaign: str) -> None:
    console, hold_up = Console(stderr=True), _HoldUp(log, campaign)
    view = _live(log, campaign, console, hold_up) if console.is_interactive else _lines(log, campaign)
    if log.states[campaign].started.fleet:
        await first(view, hold_up.follow(aloud=not console.is_interactive))
    else:
        await view


def _halted(state: State) -> bool:
    unreviewed = any(trial.pending and trial.measurement for trial in state.trials)
    return state.result is not None or (state.paused is not None and not unreviewed)


async def _lines(log: Log, campaign: str) -> None:
    told = log.states[campaign]
    text.print_notice(*progress.overview(told, log.now())[:2])
    while not _halted(told):
        await log.until(lambda: log.states[campaign] is not told)
        if lines := news(told, told := log.states[campaign]):
            text.print_notice(*lines)


async def _live(log: Log, campaign: str, console: Console, hold_up: _HoldUp) -> None:
    state, recent = log.states[campaign], list[str]()
    tree = branches(node_rows(state))
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while not _halted(state):
            overview = absence.overview(state, log.now(), hold_up.absent)
            live.update(frame(overview, tree, recent, console.height), refresh=True)
            await asyncio.sleep(_FRAME)
            if log.states[campaign] is not state:
                recent = [*recent, *news(state, state := log.states[campaign])][-_RECENT:]
                tree = branches(node_rows(state))
    console.print(Group(*map(_cropped, tree), Text()))


def frame(overview: list[str], tree: list[Text], recent: list[str], height: int) -> Group:
    """The search works at the end of the tree, so that is the part to keep in view."""
    head = [Text(text.plain(line), "" if index else "bold") for index, line in enumerate(overview)]
    foot = [Text(text.plain(line), "dim") for line in recent]
    room = max(2, height - len(head) - len(foot) - 3)
    if len(tree) > room:
        tree = [Text(f"… {len(tree) - room + 1} more above; arbor tree shows all", "dim"), *tree[1 - room :]]
    return Group(*map(_cropped, [*head, Text(), *tree, Text(), *foot][: height - 1]))


def _cropped(line: Text) -> Text:
    return Text.assemble(line, no_wrap=True, overflow="ellipsis")
