"""Start, continue and end a campaign."""

from typing import Annotated

import typer

from arbor_cli.commands.options import Budget, Id, Json, NoKnowledge, Require
from arbor_schemas.errors import BadInput

app = typer.Typer()


@app.command()
def demo(budget: Budget = None, no_knowledge: NoKnowledge = False, json: Json = False) -> None:
    """Fetch llama.cpp and a small model, and run a real campaign."""
    from arbor_cli import campaign_file
    from arbor_cli.commands.campaign import lifecycle
    from arbor_cli.home import Home
    from arbor_cli.local.demo import campaign

    if credentials := Home.locate().credentials:
        raise BadInput(
            f"the demo runs on this machine, but {credentials} connects to a deployment; "
            "unset ARBOR_CREDENTIALS, or set ARBOR_HOME to a folder without credentials"
        )
    lifecycle.start(campaign_file.load(campaign(), budget), use_knowledge=not no_knowledge, json=json)


@app.command(context_settings={"ignore_unknown_options": True})  # so that a forgotten -- gets the message below
def run(
    words: Annotated[list[str] | None, typer.Argument(metavar="FILE | -- COMMAND...")] = None,
    budget: Budget = None,
    no_knowledge: NoKnowledge = False,
    require: Require = None,
    json: Json = False,
) -> None:
    """Run a campaign, from a campaign file or from the command that starts your server."""
    from arbor_cli.commands import gating
    from arbor_cli.commands.campaign import lifecycle, reading

    required = gating.parse(require)
    source = reading.required_source(words, "run")
    campaign = reading.announce(reading.read(source, budget))
    lifecycle.start(campaign, use_knowledge=not no_knowledge, json=json, required=required)


@app.command()
def resume(
    campaign: Id = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Add this much time, such as 1h. A finished campaign goes on from its answer."
        ),
    ] = None,
    launches: Annotated[int | None, typer.Option(min=1, metavar="N", help="Add this many launches.")] = None,
    require: Require = None,
    json: Json = False,
) -> None:
    """Continue an interrupted or paused campaign, or give any campaign more budget. In a fleet, watch it again."""
    from arbor_cli.commands import gating
    from arbor_cli.commands.campaign import lifecycle

    lifecycle.resume(campaign, json, gating.parse(require), budget, launches)


@app.command()
def stop(
    campaign: Id = None,
    now: Annotated[
        bool,
        typer.Option("--now", help="Measure nothing more, and end with the original command, or an earlier result."),
    ] = False,
    json: Json = False,
) -> None:
    """End a campaign: confirm what it has found, compare that with the original, and print the result."""
    from arbor_cli.commands.campaign import lifecycle

    lifecycle.stop(campaign, now, json)
