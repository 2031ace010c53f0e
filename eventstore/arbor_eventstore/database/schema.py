"""The views' columns, and the SQL that declares them."""

import tomllib
from pathlib import Path

import duckdb

Duck = duckdb.DuckDBPyConnection

_DESCRIBED = tomllib.loads(Path(__file__).with_name("views.toml").read_text(encoding="utf-8"))
COMMENTS: dict[str, str] = {view: columns.pop("comment") for view, columns in _DESCRIBED.items()}
VIEWS: dict[str, dict[str, list[str]]] = _DESCRIBED  # each column's type and comment
CHECKPOINTS = "checkpoints"  # a part's own table, of the replays that may go on
TABLES = VIEWS | {CHECKPOINTS: {"campaign": ["VARCHAR", ""], "replay": ["BLOB", ""]}}


def connect() -> Duck:
    """In memory. No query fetches an extension, draws on the terminal, or spills into the user's folder."""
    duck = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    return duck.execute("SET enable_progress_bar = false")


def table(name: str) -> str:
    columns = ", ".join(f'"{column}" {kind}' for column, (kind, _) in TABLES[name].items())
    return f"CREATE TABLE {name} ({columns});"


def comments(name: str, kind: str) -> str:
    columns = (f'COMMENT ON COLUMN {name}."{column}" IS {quoted(text)};' for column, (_, text) in VIEWS[name].items())
    return "".join([f"COMMENT ON {kind} {name} IS {quoted(COMMENTS[name])};", *columns])


def quoted(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def among(campaigns: list[str]) -> str:
    """A condition. The names are in hex, since junk in the log can have any."""
    names = ", ".join(f"decode(unhex('{name.encode().hex()}'))" for name in campaigns)
    return f"campaign IN ({names})" if names else "false"
