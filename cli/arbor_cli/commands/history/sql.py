"""`arbor sql`. What is imported here is paid for by every query."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import sheets, text
from arbor_eventstore.database import cache
from arbor_eventstore.database.queries import BadQuery, Database
from arbor_eventstore.database.schema import VIEWS
from arbor_schemas.errors import BadInput


def ask(query: str, json: bool, csv: bool) -> None:
    try:
        answer = database(Home.locate()).query(query)
    except BadQuery as error:
        raise BadInput(f"{error}\nThe tables are {', '.join(VIEWS)}; try DESCRIBE trials.") from None
    if json:
        text.print_json(answer.rows)
    else:
        (sheets.print_csv if csv else text.print_table)(answer.columns, [list(row.values()) for row in answer.rows])


def snapshot(path: Path, json: bool) -> None:
    """Whole or not at all, and never in place of something else."""
    if path.suffix in (".parquet", ".csv", ".json", ".db"):
        raise BadInput(f"--snapshot {path}: name a .duckdb file, or a folder for a Parquet file of each view")
    is_empty_folder = path.is_dir() and path.suffix != ".duckdb" and not any(path.iterdir())
    if path.exists() and not is_empty_folder:
        raise BadInput(f"--snapshot {path}: it exists already; remove it, or choose another name")
    target = path.resolve()
    views = database(Home.locate())
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".arbor-") as folder:
            draft = Path(folder, "draft").with_suffix(path.suffix)
            views.save(draft)
            draft.rename(target)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror or error}; choose another place") from None
    if json:
        text.print_json({"snapshot": str(target), "views": list(VIEWS)})
    else:
        text.print_lines([f"Wrote {len(VIEWS)} views to {path}"])


def database(home: Home) -> Database:
    if not home.exists:
        text.print_notice(
            "There are no campaigns yet; start one with arbor demo, or arbor run -- YOUR SERVER'S COMMAND"
        )
        return Database(None, home.is_running)
    with Connector.open(home) as connector:
        root_key = connector.credentials(None).identity.root_key
        with cache.locked(home.folder("cache", "sql", root_key[:16])) as held:
            asyncio.run(_refresh(connector, held, root_key))
            return Database(held.file, connector.is_running)


async def _refresh(connector: Connector, held: cache.Cache, root_key: str) -> None:
    async with connector.connection() as connection:
        await held.refresh(connection, root_key)
