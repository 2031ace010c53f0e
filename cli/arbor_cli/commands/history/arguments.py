"""Look at campaigns, and at what they have learned."""

from pathlib import Path
from typing import Annotated

import typer

from arbor_cli.commands.options import Id, Json, Require
from arbor_schemas.errors import BadInput

app = typer.Typer()


@app.command("list")
def list_(json: Json = False) -> None:
    """List the campaigns, oldest first."""
    from arbor_cli.commands.history import listing

    listing.campaigns(json)


@app.command()
def status(campaign: Id = None, require: Require = None, json: Json = False) -> None:
    """Show a campaign's progress, or its result."""
    from arbor_cli.commands.history import queries

    queries.status(campaign, require, json)


@app.command()
def tree(campaign: Id = None, json: Json = False) -> None:
    """Show a campaign's search tree."""
    from arbor_cli.commands.history import queries

    queries.tree(campaign, json)


@app.command(context_settings={"ignore_unknown_options": True})  # the subject may be a server's flag
def explain(
    subject: Annotated[
        str, typer.Argument(metavar="NODE|SETTING", help="A node's number, or --flag, --flag=value, NAME, NAME=value.")
    ],
    campaign: Id = None,
    json: Json = False,
) -> None:
    """Show why a node was chosen and how it was judged, or what became of a flag or a variable."""
    from arbor_cli.commands.history import explaining

    explaining.explain(subject, campaign, json)


@app.command()
def diff(
    first: Annotated[str, typer.Argument(metavar="ID", help="A campaign's ID, its start, or its name.")],
    second: Annotated[str, typer.Argument(metavar="ID", help="Another.")],
    json: Json = False,
) -> None:
    """Set two campaigns side by side: host, engine, workload, goal, changes and figures."""
    from arbor_cli.commands.history import diffing

    diffing.diff(first, second, json)


knowledge = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="What campaigns have learned.")
app.add_typer(knowledge, name="knowledge")


@knowledge.command("list")
def list_knowledge(json: Json = False) -> None:
    """List every lesson."""
    from arbor_cli.commands.history.knowledge import show

    show([], json)


@knowledge.command(context_settings={"ignore_unknown_options": True})  # a word may be a server's flag
def search(words: list[str], json: Json = False) -> None:
    """List the lessons that mention all these words: a flag, a model, a device."""
    from arbor_cli.commands.history.knowledge import show

    show(words, json)


@knowledge.command("export")
def export_knowledge(
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="- is standard output.")],
    json: Json = False,
) -> None:
    """Write the knowledge base to a JSON file."""
    from arbor_cli.commands.history.knowledge import export

    export(output, json)


@knowledge.command("import")
def import_knowledge(file: Path, json: Json = False) -> None:
    """Add an exported knowledge base to this one."""
    from arbor_cli.commands.history.knowledge import import_

    import_(file, json)


@app.command()
def sql(
    query: Annotated[str | None, typer.Argument(metavar="[QUERY]", help="DuckDB's SQL.")] = None,
    json: Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")] = False,
    snapshot: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write every view to a .duckdb file, or as Parquet to a folder.")
    ] = None,
) -> None:
    """Query all campaigns with DuckDB. SHOW TABLES lists the views."""
    if (query is None) == (snapshot is None):
        raise BadInput('give either a query, as in arbor sql "FROM campaigns", or --snapshot PATH')
    if csv and (json or snapshot):
        raise BadInput(f"--csv does not go with {'--json' if json else '--snapshot'}; leave one out")
    from arbor_cli.commands.history import sql

    if snapshot:
        sql.snapshot(snapshot, json)
    else:
        sql.ask(query or "", json, csv)
