"""A part is a DuckDB file with the rows of some campaigns. It is written once, so many processes can read it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from arbor_eventstore.database import schema
from arbor_eventstore.database.schema import CHECKPOINTS, TABLES, DuckDB, sql_string


class Part(NamedTuple):
    name: str  # the file's
    size_and_mtime: list[int]  # to detect a changed file; DuckDB's checksums detect other damage
    campaigns: list[str]
    superseded: list[str]  # campaigns whose rows are still in the file, but have newer ones in a later part


def size_and_mtime(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]


def write(file: Path, content: Iterable[tuple[str, str, Iterable[dict[str, Any]]]]) -> None:
    """Each item of `content` is a campaign, a table and the rows."""
    tables: dict[str, list[list[Any]]] = defaultdict(list)
    for campaign, table, rows in content:
        columns = list(TABLES[table])[1:]  # the first is `campaign`
        tables[table].extend([campaign, *map(row.get, columns)] for row in rows)
    with _create(file) as db:
        for table, values in tables.items():
            _fill_table(db, table, values)


def _fill_table(db: DuckDB, table: str, rows: list[list[Any]]) -> None:
    try:
        _append(db, table, rows)
    except (duckdb.ConversionException, duckdb.InvalidInputException):  # one huge integer must not break every query
        db.execute(f"TRUNCATE {table}")
        _append(db, table, [list(map(_null_if_too_large, row)) for row in rows])


def _null_if_too_large(value: Any) -> Any:
    """For a BIGINT."""
    return None if isinstance(value, int) and abs(value) >= 2**63 else value


def _append(db: DuckDB, table: str, rows: list[list[Any]]) -> None:
    with db.appender(table) as appender:
        appender.append_rows(rows)


def merge(file: Path, parts: Sequence[Part]) -> None:
    """Writes a new part with the rows of `parts` that are not superseded."""
    with _create(file) as db:
        attach(db, file.parent, parts)
        db.execute("".join(f"INSERT INTO {table} {select_sql(table, parts)};" for table in TABLES))


@contextmanager
def _create(file: Path) -> Iterator[DuckDB]:
    try:
        with schema.connect() as db:
            db.execute(f"ATTACH {sql_string(file)} AS part (RECOVERY_MODE no_wal_writes); USE part")
            db.execute("".join(map(schema.create_table_sql, TABLES)))
            yield db
            db.execute("CHECKPOINT part")
    except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
        raise OSError(f"could not write {file}: {error}; its folder can be deleted") from None


def read_checkpoint(folder: Path, part: Part, campaign: str) -> bytes | None:
    """The campaign's pickled replay. A campaign that has ended has none."""
    with schema.connect() as db:
        attach(db, folder, [part])
        row = db.execute(f'SELECT replay FROM "{part.name}".{CHECKPOINTS} WHERE campaign = ?', [campaign]).fetchone()
    return row[0] if row else None


def attach(db: DuckDB, folder: Path, parts: Sequence[Part]) -> None:
    """Opens the files. They stay readable even if another process then deletes them."""
    for part in parts:
        db.execute(f'ATTACH {sql_string(folder / part.name)} AS "{part.name}" (READ_ONLY, HIDDEN true)')


def select_sql(table: str, parts: Sequence[Part]) -> str:
    """A query for the table's rows in all the attached parts. With no parts, it still has the table's columns."""
    if not parts:
        nulls = ", ".join(f'NULL::{column.sql_type} AS "{name}"' for name, column in TABLES[table].items())
        return f"SELECT {nulls} WHERE false"
    selects = (f'FROM "{part.name}".{table} WHERE NOT {schema.campaign_in_sql(part.superseded)}' for part in parts)
    return " UNION ALL ".join(selects)
