"""Take a campaign's log elsewhere, and check it there."""

import typer

app = typer.Typer()
