"""A campaign as a page."""

from typing import Annotated, Literal

import typer

from arbor_cli.commands.options import Id, Json

app = typer.Typer()


@app.command()
def report(
    campaign: Id = None,
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write; - is standard output. Default: ID.html."),
    ] = ".",
    format: Annotated[
        Literal["html", "markdown"] | None,
        typer.Option("--format", help="Default: markdown if FILE ends in .md, or else html."),
    ] = None,
    export: Annotated[
        str | None, typer.Option("--from", metavar="EXPORT", help="Read an export, which must pass the audit.")
    ] = None,
    json: Json = False,
) -> None:
    """Write a campaign's report: one HTML file that needs no network, or Markdown for a pull request."""
    from arbor_cli.commands.reports import saving

    saving.report(campaign, output, export, json, format)


@app.command()
def ui(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port. Default: any free one.")] = 0,
) -> None:
    """Serve the reports live and read-only, on loopback. Prints their address."""
    from arbor_cli.commands.reports import live

    live.serve(port)
