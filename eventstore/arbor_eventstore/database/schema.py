"""The columns in `views/columns.toml`, and the SQL that declares them."""

import tomllib
from pathlib import Path
from typing import Literal, NamedTuple

import duckdb

DuckDB = duckdb.DuckDBPyConnection


class Column(NamedTuple):
    sql_type: str
    comment: str = ""


def _read_views() -> tuple[dict[str, dict[str, Column]], dict[str, str]]:
    # By path, because importing `views` would import the fold, which a cached query does not need.
    file = Path(__file__).parent / "views" / "columns.toml"
    views = {}
    comments = {}
    for view, columns in tomllib.loads(file.read_text(encoding="utf-8")).items():
        comments[view] = columns.pop("comment")
        views[view] = {name: Column(*column) for name, column in columns.items()}
    return views, comments


VIEWS, _VIEW_COMMENTS = _read_views()
CHECKPOINTS = "checkpoints"  # a table that is not a view: the pickled replay of each campaign that was seen unfinished
TABLES = VIEWS | {CHECKPOINTS: {"campaign": Column("VARCHAR"), "replay": Column("BLOB")}}


def connect() -> DuckDB:
    """In memory. No query downloads an extension, draws on the terminal or spills into the user's folder."""
    db = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    return db.execute("SET enable_progress_bar = false")


def create_table_sql(table: str) -> str:
    columns = ", ".join(f'"{name}" {column.sql_type}' for name, column in TABLES[table].items())
    return f"CREATE TABLE {table} ({columns});"


def comments_sql(view: str, kind: Literal["VIEW", "TABLE"]) -> str:
    statements = [f"COMMENT ON {kind} {view} IS {sql_string(_VIEW_COMMENTS[view])};"]
    for name, column in VIEWS[view].items():
        statements.append(f'COMMENT ON COLUMN {view}."{name}" IS {sql_string(column.comment)};')
    return "".join(statements)


def sql_string(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def campaign_in_sql(campaigns: list[str]) -> str:
    """A condition on the `campaign` column. The names are in hex, since junk in the log can have any name."""
    if not campaigns:
        return "false"
    names = ", ".join(f"decode(unhex('{name.encode().hex()}'))" for name in campaigns)
    return f"campaign IN ({names})"
