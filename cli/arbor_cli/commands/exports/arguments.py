"""Take a campaign's log elsewhere, and check it there."""

from pathlib import Path
from typing import Annotated

import typer

from arbor_cli.commands.options import Id, Json

app = typer.Typer()

File = Annotated[str, typer.Argument(metavar="FILE", help="From arbor export; - is standard input.")]
Root = Annotated[str | None, typer.Option(metavar="FINGERPRINT", help="The root key to expect.")]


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
    from arbor_cli.commands.exports import exporting

    exporting.export(campaign, output, artifacts, json)


@app.command()
def replay(
    file: File,
    at: Annotated[int | None, typer.Option(metavar="N", min=1, help="As it was after event N.")] = None,
    json: Json = False,
) -> None:
    """Rebuild the search tree from an export."""
    from arbor_cli.commands.exports import auditing

    auditing.replay(file, at, json)


@app.command()
def audit(
    file: File,
    root: Root = None,
    json: Json = False,
) -> None:
    """Verify an export: signatures, order, votes and figures. Exits 1 if it fails, and 3 if it is unfinished."""
    from arbor_cli.commands.exports import auditing

    raise typer.Exit(auditing.audit(file, root, json))


@app.command()
def verify(
    file: File,
    own: Annotated[
        Path | None, typer.Option("--with", metavar="FILE", help="A campaign file for the original on this host.")
    ] = None,
    root: Root = None,
    pairs: Annotated[int | None, typer.Option(metavar="N", min=2, help="Of launches. Default: as exported.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Run the commands without asking.")] = False,
    json: Json = False,
) -> None:
    """Measure an export's recipe against its original, here. Exits 1 if the gain or the accuracy is gone."""
    from arbor_cli.commands.exports import verification

    raise typer.Exit(verification.verify(file, own, root, pairs, yes, json))
