"""Read a trace, a server's log or the protocol, outside any campaign."""

from pathlib import Path
from typing import Annotated

import typer

from arbor_cli.commands.options import Json

app = typer.Typer()


@app.command()
def profile(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A trace from PyTorch, nsys, rocprof, perf or py-spy.")],
    json: Json = False,
) -> None:
    """Find the bottlenecks in a trace."""
    from arbor_cli.commands.tools import profiling

    profiling.show(file, json)


@app.command()
def diagnose(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A server's log, plain or gzipped; - is standard input.")],
    exit_code: Annotated[
        int | None, typer.Option(metavar="N", help="The server's exit code; -N or 128+N for a signal.")
    ] = None,
    json: Json = False,
) -> None:
    """Find the root cause in a server's log."""
    from arbor_cli.commands.tools import diagnosing

    diagnosing.show(file, exit_code, json)


@app.command()
def schema(
    event: Annotated[str | None, typer.Argument(metavar="[EVENT]", help="Such as TaskFinished.")] = None,
) -> None:
    """Print the AsyncAPI document, or an event's JSON Schema."""
    import json

    from arbor_eventstore.asyncapi import document, schemas

    value = document.document() if event is None else schemas.of_event(event)
    print(json.dumps(value, indent=2))
