"""A campaign's answer as a file for a deployment."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from arbor_cli.commands.options import Id, Json

app = typer.Typer()

Format = Literal["shell", "flags", "vllm-config", "compose", "kubernetes"]


@app.command()
def recipe(
    campaign: Id = None,
    format: Annotated[Format, typer.Option(help="flags lists only what changed.")] = "shell",
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to write. Default: standard output.")
    ] = "-",
    image: Annotated[
        str | None,
        typer.Option(
            "--image", metavar="IMAGE", help="A container's image. Default: yours, or the measured release's."
        ),
    ] = None,
    load: Annotated[
        float | None, typer.Option(metavar="N", help="Of a frontier's commands, take the one for this load.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A copy of the server's --config file, if that lies elsewhere.")
    ] = None,
    json: Json = False,
) -> None:
    """Write a campaign's answer as a script, a config file or a container."""
    from arbor_cli.commands.shipping import writing

    writing.recipe(campaign, format, output, image, load, config, json)
