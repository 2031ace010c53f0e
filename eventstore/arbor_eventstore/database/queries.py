"""Answers SQL from the cache's file. The views are in memory, so that no query can change the file."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from arbor_eventstore.database import cache, schema, tables
from arbor_eventstore.database.schema import VIEWS, sql_string


class BadQuery(Exception):
    pass


class Answer(NamedTuple):
    columns: list[str]
    rows: list[dict[str, Any]]


class Database:
    def __init__(self, file: Path | None, is_running: Callable[[str], bool]) -> None:
        """Without a file, the views are empty.

        `is_running` is asked about each unfinished campaign, since the log cannot tell.
        """
        self._file = file
        self._db = schema.connect()
        if file:  # it stays readable even if another process then replaces it
            self._db.execute(f"ATTACH {sql_string(file)} AS cache (READ_ONLY, HIDDEN true)")
        statements = []
        for view in VIEWS:
            select = f"FROM cache.{view}" if file else _no_rows_sql(view)
            if view in ("nodes", "trials"):  # a row that has changed is stored last
                select += " ORDER BY campaign, id"
            if view == "campaigns":
                select = self._with_running_status(select, is_running)
            statements.append(f"CREATE VIEW {view} AS {select}; {schema.comments_sql(view, 'VIEW')}")
        self._db.execute(f"BEGIN; {''.join(statements)} COMMIT")

    def _with_running_status(self, select: str, is_running: Callable[[str], bool]) -> str:
        unfinished = self._db.execute(f"SELECT campaign FROM ({select}) WHERE status = 'interrupted'").fetchall()
        running = [campaign for (campaign,) in unfinished if is_running(campaign)]
        status = f"if({schema.campaign_in_sql(running)}, 'running', status)"
        return f"SELECT * REPLACE ({status} AS status) FROM ({select}) ORDER BY started"

    def query(self, sql: str) -> Answer:
        """The last statement's rows, with JSON columns decoded."""
        try:
            sql.encode()  # raises for a command-line argument that is not UTF-8
            if not self._db.extract_statements(sql):
                raise BadQuery("the query is empty")
            records = self._db.execute(sql).fetchall()
        except (duckdb.Error, UnicodeError) as error:
            self._raise_if_damaged(error)
            raise BadQuery(str(error)) from None
        columns = _unique_names(column[0] for column in self._db.description)
        types = [str(column[1]) for column in self._db.description]
        rows = []
        for record in records:
            values = map(_decode_json, record, types)
            rows.append(dict(zip(columns, values, strict=True)))
        return Answer(columns, rows)

    def save(self, path: Path) -> None:
        """Saves every view: as the tables of a new `.duckdb` file, or else as Parquet files in a new folder."""
        try:
            if path.suffix == ".duckdb":
                self._save_tables(path)
            else:
                self._save_parquet(path)
        except duckdb.Error as error:
            self._raise_if_damaged(error)
            raise OSError(str(error)) from None

    def _raise_if_damaged(self, error: Exception) -> None:
        if self._file and tables.is_damage(error):
            raise cache.discard_damaged(self._file.parent, error) from None

    def _save_tables(self, file: Path) -> None:
        self._db.execute(f"ATTACH {sql_string(file)} AS snapshot; USE snapshot")
        for view in VIEWS:
            self._db.execute(f"CREATE TABLE {view} AS FROM memory.{view}; {schema.comments_sql(view, 'TABLE')}")
        self._db.execute("CHECKPOINT snapshot; USE memory; DETACH snapshot")

    def _save_parquet(self, folder: Path) -> None:
        folder.mkdir()
        for view in VIEWS:
            file = folder / f"{view}.parquet"
            self._db.execute(f"COPY {view} TO {sql_string(file)} (COMPRESSION zstd)")


def _no_rows_sql(view: str) -> str:
    nulls = ", ".join(f'NULL::{column.sql_type} AS "{name}"' for name, column in VIEWS[view].items())
    return f"SELECT {nulls} WHERE false"


def _decode_json(value: Any, sql_type: str) -> Any:
    return json.loads(value) if sql_type == "JSON" and value is not None else value


def _unique_names(names: Iterable[str]) -> list[str]:
    """Turns `a, a, a` into `a, a_1, a_2`. A join repeats names, and a JSON object would keep only the last of each."""
    unique: list[str] = []
    for name in names:
        candidate = name
        number = 0
        while candidate in unique:
            number += 1
            candidate = f"{name}_{number}"
        unique.append(candidate)
    return unique
