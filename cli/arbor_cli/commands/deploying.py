"""Create a deployment, and say who belongs to it."""

import typer

app = typer.Typer()
