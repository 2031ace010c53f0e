"""Take a campaign's log elsewhere, and check it there."""

from pathlib import Path
from typing import Annotated

import typer

from arbor_cli.commands.options import Id, Json

app = typer.Typer()

File = Annotated[str, typer.Argument(metavar="FILE", help="A file from arbor export; - is standard input.")]
Root = Annotated[
    str | None, typer.Option(metavar="FINGERPRINT", help="The fingerprint of the root key that you trust.")
]


@app.command()
def export(
    campaign: Id = None,
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write; - is standard output. Default: ID.jsonl."),
    ] = ".",
    artifacts: Annotated[bool, typer.Option("--artifacts", help="Add the server logs, patches and inputs.")] = False,
    json: Json = False,
) -> None:
    """Write a campaign's log to a self-contained file, with one event on each line."""
    from arbor_cli.commands.exports import exporting

    exporting.export(campaign, output, artifacts, json)


@app.command("import")
def import_(file: File, json: Json = False) -> None:
    """Restore a campaign of this home from an export."""
    from arbor_cli.commands.exports import importing

    importing.import_(file, json)


@app.command()
def replay(
    file: File,
    at: Annotated[int | None, typer.Option(metavar="N", min=1, help="Show the tree as it was after event N.")] = None,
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
    local_file: Annotated[
        Path | None, typer.Option("--with", metavar="FILE", help="A campaign file that runs the original on this host.")
    ] = None,
    root: Root = None,
    pairs: Annotated[
        int | None,
        typer.Option(metavar="N", min=2, help="Pairs of launches to run. Default: as many as in the export."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Run the commands without asking.")] = False,
    json: Json = False,
) -> None:
    """Measure an export's result against its original, on this host. Exits 1 if gain or accuracy is lost."""
    from arbor_cli.commands.exports.verification import command

    raise typer.Exit(command.verify(file, local_file, root, pairs, yes, json))
