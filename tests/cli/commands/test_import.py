"""`arbor import`."""

import asyncio
import shutil

import pytest

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_eventstore.broker import restored
from arbor_eventstore.export.reading import read
from arbor_eventstore.reader import SIGNATURE
from tests.releases.test_format_1 import ANSWERS, EXPORT, holds, unpack
from tests.support.terminal import arbor, ask

CAMPAIGN = ANSWERS["export"]["audit"]["campaign"]


@pytest.fixture
def key_only(arbor_home, tmp_path, nats_server):
    """All that is left of the home which made the export."""
    unpack("home", tmp_path / "lost")
    shutil.copy(tmp_path / "lost/root.key", arbor_home)


def store(entries):
    async def run(connector):
        async with connector.connection() as connection:
            for entry in entries:
                headers = {SIGNATURE: entry.signature, **restored.header(entry.time)}
                await connection.store(entry.subject, entry.data, headers)

    with Connector.open(Home.locate().create()) as connector:
        asyncio.run(run(connector))


def test_an_export_comes_back_as_it_was_and_only_once(key_only, tmp_path):
    export = read(EXPORT)
    assert ask("import", EXPORT) == {"campaign": CAMPAIGN, "events": len(export.entries), "absent_artifacts": []}
    assert ask("import", EXPORT)["events"] == 0
    assert holds(ask("list"), ANSWERS["home"]["list"][:1])
    assert ask("sql", "SELECT status FROM campaigns") == [{"status": "finished"}]
    arbor("export", "--artifacts", "-o", tmp_path / "again.jsonl")
    again = read(tmp_path / "again.jsonl")
    assert (again.entries, again.artifacts) == (export.entries, export.artifacts)


def test_a_campaign_that_lost_its_end_is_completed(key_only):
    entries = read(EXPORT).entries
    store(entries[:10])
    assert ask("import", EXPORT)["events"] == len(entries) - 10
    assert ask("status")["status"] == "finished"


def test_another_history_of_the_campaign_is_left_alone(key_only):
    entries = read(EXPORT).entries
    store([entries[0], entries[2]])
    assert "differs from the file at event 2" in arbor("import", EXPORT, code=2).stderr


def test_another_homes_export_is_refused_and_makes_no_home(arbor_home):
    assert "root.key" in arbor("import", EXPORT, code=2).stderr
    assert not list(arbor_home.iterdir())


def test_a_file_that_stops_early_imports_nothing(key_only, tmp_path):
    (tmp_path / "cut.jsonl").write_text("".join(EXPORT.read_text().splitlines(keepends=True)[:5]))
    assert "stops after 5" in arbor("import", tmp_path / "cut.jsonl", code=1).stderr
    assert not Home.locate().exists
