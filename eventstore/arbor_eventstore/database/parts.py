"""A part is a DuckDB file with the rows of some campaigns. It is written once, so any number can read it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from arbor_eventstore.database import schema
from arbor_eventstore.database.schema import CHECKPOINTS, TABLES, Duck, quoted


class Part(NamedTuple):
    name: str  # of its file
    stamp: list[int]  # that file's size and time; DuckDB's checksums guard the rest
    campaigns: list[str]
    stale: list[str]  # campaigns that a later part has taken over


def stamp(file: Path) -> list[int]:
    return [(status := file.stat()).st_size, status.st_mtime_ns]


def write(file: Path, content: Iterable[tuple[str, str, Iterable[dict[str, Any]]]]) -> None:
    """`content` has a campaign, a table and the rows."""
    tables = defaultdict[str, list[list[Any]]](list)
    for campaign, table, rows in content:
        columns = list(TABLES[table])[1:]
        tables[table] += ([campaign, *map(row.get, columns)] for row in rows)
    with _creating(file) as duck:
        for table, values in tables.items():
            _load(duck, table, values)


def _load(duck: Duck, table: str, rows: list[list[Any]]) -> None:
    try:
        _append(duck, table, rows)
    except (duckdb.ConversionException, duckdb.InvalidInputException):  # one absurd count must not end all queries
        duck.execute(f"TRUNCATE {table}")
        _append(duck, table, [[None if isinstance(x, int) and abs(x) >> 63 else x for x in row] for row in rows])


def _append(duck: Duck, table: str, rows: list[list[Any]]) -> None:
    with duck.appender(table) as appender:
        appender.append_rows(rows)


def merge(file: Path, parts: Sequence[Part]) -> None:
    with _creating(file) as duck:
        attach(duck, file.parent, parts)
        duck.execute("".join(f"INSERT INTO {table} {union(table, parts)};" for table in TABLES))


@contextmanager
def _creating(file: Path) -> Iterator[Duck]:
    try:
        with schema.connect() as duck:
            duck.execute(f"ATTACH {quoted(file)} AS part (RECOVERY_MODE no_wal_writes); USE part")
            duck.execute("".join(map(schema.table, TABLES)))
            yield duck
            duck.execute("CHECKPOINT part")
    except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
        raise OSError(f"could not write {file}: {error}; its folder can be deleted") from None


def checkpoint(folder: Path, part: Part, campaign: str) -> bytes | None:
    with schema.connect() as duck:
        attach(duck, folder, [part])
        found = duck.execute(
            f'SELECT replay FROM "{part.name}".{CHECKPOINTS} WHERE campaign = ?', [campaign]
        ).fetchone()
    return found[0] if found else None


def attach(duck: Duck, folder: Path, parts: Sequence[Part]) -> None:
    """From now on the files may be deleted."""
    for part in parts:
        duck.execute(f'ATTACH {quoted(folder / part.name)} AS "{part.name}" (READ_ONLY, HIDDEN true)')


def union(table: str, parts: Sequence[Part]) -> str:
    nothing = ", ".join(f'NULL::{kind} AS "{column}"' for column, (kind, _) in TABLES[table].items())
    selections = [f'FROM "{part.name}".{table} WHERE NOT {schema.among(part.stale)}' for part in parts]
    return " UNION ALL ".join(selections) or f"SELECT {nothing} WHERE false"
