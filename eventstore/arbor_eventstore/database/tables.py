"""Writes rows to the tables of a DuckDB file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from arbor_eventstore.database import schema
from arbor_eventstore.database.schema import TABLES, DuckDB, sql_string

_ROW_GROUP_SIZE = 4096  # adding one row writes the table's last group again


class Replacement(NamedTuple):
    """New rows of one campaign in one table."""

    campaign: str
    table: str
    outdated: str  # an SQL condition on the campaign's old rows
    rows: Iterable[dict[str, Any]]


@contextmanager
def writing(file: Path) -> Iterator[DuckDB]:
    """A new file gets empty tables. One that was not written to the end is of no use."""
    is_new = not file.exists()
    options = f"RECOVERY_MODE no_wal_writes, ROW_GROUP_SIZE {_ROW_GROUP_SIZE}, STORAGE_VERSION 'latest'"
    try:
        with schema.connect() as db:
            db.execute(f"ATTACH {sql_string(file)} AS draft ({options}); USE draft")
            if is_new:
                db.execute("".join(map(schema.create_table_sql, TABLES)))
            yield db
            db.execute("CHECKPOINT draft")
    except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
        if is_damage(error):
            raise
        raise OSError(f"could not write {file}: {error}; its folder can be deleted") from None


def is_damage(error: Exception) -> bool:
    return "Corrupt database file" in str(error) or "not a valid DuckDB database file" in str(error)


def delete_outdated(db: DuckDB, replacements: Iterable[Replacement]) -> None:
    for campaign, table, outdated, _ in replacements:
        db.execute(f"DELETE FROM {table} WHERE {schema.campaign_in_sql([campaign])} AND {outdated}")


def append(db: DuckDB, replacements: Iterable[Replacement]) -> None:
    tables: dict[str, list[list[Any]]] = defaultdict(list)
    for campaign, table, _, rows in replacements:
        columns = list(TABLES[table])[1:]  # the first is `campaign`
        tables[table].extend([campaign, *map(row.get, columns)] for row in rows)
    for table, values in tables.items():
        if values:
            _append_rows(db, table, values)


def append_file(db: DuckDB, file: Path) -> None:
    inserts = "".join(f"INSERT INTO {table} FROM other.{table};" for table in TABLES)
    db.execute(f"ATTACH {sql_string(file)} AS other (READ_ONLY); {inserts} DETACH other")


def _append_rows(db: DuckDB, table: str, rows: list[list[Any]]) -> None:
    db.begin()
    try:
        _append(db, table, rows)
    except (duckdb.ConversionException, duckdb.InvalidInputException):  # one huge integer must not break every query
        db.rollback().begin()
        _append(db, table, [list(map(_null_if_too_large, row)) for row in rows])
    db.commit()


def _null_if_too_large(value: Any) -> Any:
    """For a BIGINT."""
    return None if isinstance(value, int) and abs(value) >= 2**63 else value


def _append(db: DuckDB, table: str, rows: list[list[Any]]) -> None:
    with db.appender(table) as appender:
        appender.append_rows(rows)
