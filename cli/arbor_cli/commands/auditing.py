"""Take a campaign's log elsewhere, and check it there."""

from typing import Annotated

import typer

from arbor_cli.commands.options import Id, Json

app = typer.Typer()

File = Annotated[str, typer.Argument(metavar="FILE", help="From arbor export; - is standard input.")]


@app.command()
def export(
    campaign: Id = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="- is standard output. Default: ID.jsonl.")
    ] = ".",
    artifacts: Annotated[bool, typer.Option("--artifacts", help="Add the server logs, patches and inputs.")] = False,
    json: Json = False,
) -> None:
    """Write a campaign's log to a file that stands alone, one event a line."""
    from arbor_cli.exports import exporting

    exporting.export(campaign, output, artifacts, json)


@app.command()
def replay(
    file: File,
    at: Annotated[int | None, typer.Option(metavar="N", min=1, help="As it was after event N.")] = None,
    json: Json = False,
) -> None:
    """Rebuild the search tree from an export."""
    from arbor_cli.exports import showing

    showing.replay(file, at, json)


@app.command()
def audit(
    file: File,
    root: Annotated[str | None, typer.Option(metavar="FINGERPRINT", help="The root key to expect.")] = None,
    json: Json = False,
) -> None:
    """Verify an export: signatures, order, votes and figures. Exits 1 if it fails, and 3 if it is unfinished."""
    from arbor_cli.exports import showing

    raise typer.Exit(showing.audit(file, root, json))
