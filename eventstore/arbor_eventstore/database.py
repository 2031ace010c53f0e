"""The log as DuckDB tables. They live in memory: a process that writes a DuckDB file locks out every other."""

import json
from collections.abc import Container, Iterable, Mapping
from importlib.resources import files
from typing import Any, NamedTuple

import duckdb

from arbor_eventstore import rows
from arbor_schemas.fold import Ledger
from arbor_schemas.signing import Entry


class BadQuery(Exception):
    pass


class Answer(NamedTuple):
    columns: list[str]
    rows: list[rows.Row]


class Database:
    def __init__(self, entries: Iterable[Entry], ledgers: Mapping[str, Ledger], running: Container[str] = ()) -> None:
        """`ledgers` are what the fold made of `entries`. The log cannot tell which campaigns are `running`."""
        self._duck = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._duck.execute(files(__package__).joinpath("tables.sql").read_text(encoding="utf-8"))
        states = [ledger.state for ledger in ledgers.values() if ledger.state]
        self._load("events", rows.events(entries, ledgers))
        self._load("campaigns", (rows.campaign(state, state.id in running) for state in states))
        self._load("nodes", (row for state in states for row in rows.nodes(state)))
        self._load("trials", (row for state in states for row in rows.trials(state)))

    def _load(self, table: str, content: Iterable[rows.Row]) -> None:
        columns = self._duck.table(table).columns
        with self._duck.appender(table) as appender:
            appender.append_rows([row.get(column) for column in columns] for row in content)

    def query(self, sql: str, *parameters: object) -> Answer:
        """The last statement's rows, with JSON columns decoded."""
        try:
            if not self._duck.extract_statements(sql.encode().decode()):  # arguments need not be UTF-8
                raise BadQuery("the query is empty")
            found = self._duck.execute(sql, parameters).fetchall()
        except (duckdb.Error, UnicodeError) as error:
            raise BadQuery(str(error)) from None
        columns = _distinct(column[0] for column in self._duck.description)
        types = [str(column[1]) for column in self._duck.description]
        return Answer(columns, [dict(zip(columns, map(_decoded, row, types), strict=True)) for row in found])

    def tree(self, campaign: str) -> list[rows.Row]:
        return self.query("SELECT * EXCLUDE (campaign) FROM nodes WHERE campaign = ? ORDER BY id", campaign).rows


def _decoded(value: Any, kind: str) -> Any:
    return json.loads(value) if kind == "JSON" and value is not None else value


def _distinct(names: Iterable[str]) -> list[str]:
    """A join repeats names, and an object would keep only the last of each."""
    distinct: list[str] = []
    for name in names:
        spellings = (name, *(f"{name}_{number}" for number in range(1, len(distinct) + 1)))
        distinct.append(next(spelling for spelling in spellings if spelling not in distinct))
    return distinct
