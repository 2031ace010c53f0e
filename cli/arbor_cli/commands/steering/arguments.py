"""Amend a campaign that is under way."""

from typing import Annotated

import typer

from arbor_cli.commands.options import Id, Json

app = typer.Typer()


@app.command()
def steer(
    campaign: Id = None,
    tries: Annotated[
        list[str] | None,
        typer.Option("--try", metavar="SETTING", help="Launch this next, as in --max-num-seqs=256 or NAME=value."),
    ] = None,
    bans: Annotated[
        list[str] | None,
        typer.Option("--ban", metavar="SETTING", help="Keep a setting, or one value of it, out of the answer."),
    ] = None,
    budget: Annotated[str | None, typer.Option(metavar="TIME", help="Add this much time, as in 1h.")] = None,
    launches: Annotated[int | None, typer.Option(metavar="N", help="Add this many launches.")] = None,
    max_kl: Annotated[float | None, typer.Option(metavar="X", help="The new limit on KL divergence.")] = None,
    json: Json = False,
) -> None:
    """Amend a campaign: try or ban a setting, add to its budget, or change its accuracy limit."""
    from arbor_cli.commands.steering import command, reading

    command.steer(campaign, reading.steering(tries or [], bans or [], budget, launches, max_kl), json)
