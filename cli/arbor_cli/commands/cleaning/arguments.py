"""Free the disk."""

from typing import Annotated

import typer

from arbor_cli.commands.options import Json

app = typer.Typer()


@app.command()
def clean(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be deleted, and delete nothing.")] = False,
    json: Json = False,
) -> None:
    """Delete the prepared models, builds and caches that no answer and no unfinished campaign needs."""
    from arbor_cli.commands.cleaning import command

    command.clean(dry_run, json)
