"""The views, over the cache's parts. They live in memory: a process that writes a DuckDB file locks out every other."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from arbor_eventstore.database import cache, parts, schema
from arbor_eventstore.database.parts import Part
from arbor_eventstore.database.schema import VIEWS, quoted


class BadQuery(Exception):
    pass


class Answer(NamedTuple):
    columns: list[str]
    rows: list[dict[str, Any]]


class Database:
    def __init__(self, folder: Path, held: Sequence[Part], running: Callable[[str], bool]) -> None:
        """The log cannot tell which campaigns are `running`."""
        self._folder, self._duck = folder, schema.connect()
        parts.attach(self._duck, folder, held)
        selections = {view: parts.union(view, held) for view in VIEWS}
        selections["campaigns"] = self._campaigns(selections["campaigns"], running)
        views = (f"CREATE VIEW {view} AS {sql}; {schema.comments(view, 'VIEW')}" for view, sql in selections.items())
        self._duck.execute(f"BEGIN; {''.join(views)} COMMIT")

    def _campaigns(self, stored: str, running: Callable[[str], bool]) -> str:
        unfinished = self._duck.execute(f"SELECT campaign FROM ({stored}) WHERE status = 'interrupted'").fetchall()
        status = f"if({schema.among([name for (name,) in unfinished if running(name)])}, 'running', status)"
        return f"SELECT * REPLACE ({status} AS status) FROM ({stored}) ORDER BY started"

    def query(self, sql: str) -> Answer:
        """The last statement's rows, with JSON columns decoded."""
        try:
            if not self._duck.extract_statements(sql.encode().decode()):  # arguments need not be UTF-8
                raise BadQuery("the query is empty")
            found = self._duck.execute(sql).fetchall()
        except (duckdb.Error, UnicodeError) as error:
            self._check_damage(error)
            raise BadQuery(str(error)) from None
        columns = _distinct(column[0] for column in self._duck.description)
        types = [str(column[1]) for column in self._duck.description]
        return Answer(columns, [dict(zip(columns, map(_decoded, row, types), strict=True)) for row in found])

    def save(self, path: Path) -> None:
        """Every view: as the tables of a new `.duckdb` file, or else as Parquet files in a new folder."""
        try:
            self._save_tables(path) if path.suffix == ".duckdb" else self._save_parquet(path)
        except duckdb.Error as error:
            self._check_damage(error)
            raise OSError(str(error)) from None

    def _check_damage(self, error: Exception) -> None:
        if "Corrupt database file" in str(error):
            raise cache.damaged(self._folder, error) from None

    def _save_tables(self, file: Path) -> None:
        self._duck.execute(f"ATTACH {quoted(file)} AS snapshot; USE snapshot")
        for view in VIEWS:
            self._duck.execute(f"CREATE TABLE {view} AS FROM memory.{view}; {schema.comments(view, 'TABLE')}")
        self._duck.execute("CHECKPOINT snapshot; USE memory; DETACH snapshot")

    def _save_parquet(self, folder: Path) -> None:
        folder.mkdir()
        for view in VIEWS:
            self._duck.execute(f"COPY {view} TO {quoted(folder / f'{view}.parquet')} (COMPRESSION zstd)")


def _decoded(value: Any, kind: str) -> Any:
    return json.loads(value) if kind == "JSON" and value is not None else value


def _distinct(names: Iterable[str]) -> list[str]:
    """A join repeats names, and an object would keep only the last of each."""
    distinct: list[str] = []
    for name in names:
        spellings = (name, *(f"{name}_{number}" for number in range(1, len(distinct) + 1)))
        distinct.append(next(spelling for spelling in spellings if spelling not in distinct))
    return distinct
