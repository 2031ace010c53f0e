"""A campaign as a page."""

import typer

app = typer.Typer()
