"""The arguments that several commands share."""

from typing import Annotated

import typer

Id = Annotated[
    str | None, typer.Argument(metavar="[ID]", help="A campaign's ID, its start, or its name. Default: the latest.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else, on standard output.")]
Budget = Annotated[str | None, typer.Option(metavar="TIME", help="Override the time budget, as in 30m.")]
NoKnowledge = Annotated[bool, typer.Option("--no-knowledge", help="Do not use what earlier campaigns learned.")]
Require = Annotated[
    list[str] | None,
    typer.Option(metavar="WHAT", help="Any of gain,limits,accuracy. Exit with 4 unless each is shown."),
]
