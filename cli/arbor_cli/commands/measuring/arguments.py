"""Measure one server, or two commands against each other."""

from pathlib import Path
from typing import Annotated

import typer

from arbor_cli.commands.options import Budget, Json, Require

app = typer.Typer()


@app.command(context_settings={"ignore_unknown_options": True})  # so that a forgotten -- gets our own message
def bench(
    words: Annotated[list[str] | None, typer.Argument(metavar="[FILE | -- COMMAND...]")] = None,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="Measure the server that runs there. FILE may give the workload."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --url: the model to ask for. Default: the first listed.")
    ] = None,
    launches: Annotated[int, typer.Option(min=1, metavar="N", help="Measure N times, and give the means.")] = 1,
    budget: Budget = None,
    require: Require = None,
    json: Json = False,
) -> None:
    """Measure one command, or a server that is already running. Tunes nothing."""
    from arbor_cli.commands.measuring import starting

    starting.bench(words, url, model, launches, budget, require, json)


@app.command()
def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="A campaign file: the first command, and the workload.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="A campaign file: the second command.")],
    pairs: Annotated[int, typer.Option(min=2, metavar="N", help="Pairs of launches; more narrow the interval.")] = 3,
    budget: Budget = None,
    require: Require = None,
    json: Json = False,
) -> None:
    """Set B's command against A's, on A's workload: in pairs of fresh launches, and with accuracy."""
    from arbor_cli.commands.measuring import starting

    starting.compare(a, b, pairs, budget, require, json)
