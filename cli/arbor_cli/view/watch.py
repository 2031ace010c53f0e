"""Following a campaign to its end: a live view on a terminal, plain lines anywhere else."""

import asyncio
import time

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from arbor_cli.view import progress, text
from arbor_cli.view.news import news
from arbor_cli.view.tree import branches
from arbor_eventstore.log import Log
from arbor_schemas.state import State
from arbor_schemas.summary import node_rows

_FRAME = 1.0  # seconds; the view shares cores with what is measured
_RECENT = 4


async def watch(log: Log, campaign: str) -> None:
    console = Console(stderr=True)
    await (_live(log, campaign, console) if console.is_interactive else _lines(log, campaign))


def _halted(state: State) -> bool:
    unreviewed = any(trial.pending and trial.measurement for trial in state.trials)
    return state.result is not None or (state.paused is not None and not unreviewed)


async def _lines(log: Log, campaign: str) -> None:
    told = log.states[campaign]
    text.say(*progress.overview(told, time.time())[:2])
    while not _halted(told):
        await log.until(lambda: log.states[campaign] is not told)
        if lines := news(told, told := log.states[campaign]):
            text.say(*lines)


async def _live(log: Log, campaign: str, console: Console) -> None:
    state, recent = log.states[campaign], list[str]()
    tree = branches(node_rows(state))
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while not _halted(state):
            live.update(frame(progress.overview(state, time.time()), tree, recent, console.height), refresh=True)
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
