"""Run one service."""

from typing import Annotated, Literal

import typer

from arbor_cli.errors import BadInput

app = typer.Typer()


@app.command()
def serve(
    role: Literal["orchestrator", "critic", "profiler", "specialist"],
    campaign: Annotated[str | None, typer.Option(hidden=True)] = None,
    name: Annotated[str | None, typer.Option(help="For a specialist of your own: its name.")] = None,
    domain: Annotated[str | None, typer.Option(help="kernel, framework, communication, compiler or dispatch.")] = None,
    command: Annotated[str | None, typer.Option(help="Run this for each task, in a copy of the source.")] = None,
    class_: Annotated[str | None, typer.Option("--class", metavar="FILE:CLASS", help="Or call this class.")] = None,
) -> None:
    """Run one service for every campaign in the home, until it is stopped."""
    from arbor_cli import serving

    if not any(option is not None for option in (name, domain, command, class_)):
        return serving.serve(role, campaign)
    if role != "specialist":
        raise BadInput("--name, --domain, --command and --class are for arbor serve specialist")
    from arbor_cli import own_specialist

    return serving.serve(role, campaign, own_specialist.load(name, domain, command, class_))
