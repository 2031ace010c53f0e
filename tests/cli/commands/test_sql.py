import asyncio
import csv
import io
import json
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack

import duckdb
import pytest
from typer.testing import CliRunner

from arbor_cli.commands.history import queries, sql
from arbor_cli.connection import Connector
from arbor_cli.deployment import fleet
from arbor_cli.home import Home
from arbor_cli.main import app
from arbor_eventstore import ledgers
from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.database import catching_up
from arbor_eventstore.database.schema import VIEWS
from arbor_eventstore.log import SIGNATURE
from arbor_schemas.errors import BadInput
from tests.support.deployment import Deployment
from tests.support.history import create_simulation_home, sign_as_campaign, store
from tests.support.sim import ROLES, Campaign, author, simulate, typical_world
from tests.support.terminal import ARBOR

COUNTS = "SELECT campaign, count(*) AS n FROM events WHERE NOT void GROUP BY ALL"


@pytest.fixture(scope="module")
def entries():
    return simulate(launches=20).entries


@pytest.fixture
def broker(nats_server):
    with Connector.open(create_simulation_home(Home.locate())) as broker:
        yield broker


@pytest.fixture
def folded(monkeypatch):
    """The campaign of each entry that this process folds."""
    names, fold = [], ledgers.fold
    monkeypatch.setattr(ledgers, "fold", lambda ledger, *rest: names.append(ledger.campaign) or fold(ledger, *rest))
    return names


def pairs(query=COUNTS):
    return dict(row.values() for row in sql.database(Home.locate()).query(query).rows)


def run(*words):
    return CliRunner().invoke(app, ["sql", *map(str, words)], catch_exceptions=False).stdout


def test_a_query_sees_a_running_campaign_grow_and_folds_only_what_is_new(broker, entries, folded):
    done, running = list(sign_as_campaign("done", entries)), list(sign_as_campaign("live", entries))
    store(broker, done + running[:40])
    status = "SELECT campaign, status FROM campaigns"
    assert pairs(status) == {"done": "finished", "live": "interrupted"}
    folded.clear()
    store(broker, running[40:50])
    with broker.home.try_lock_campaign("live"):
        assert pairs(status)["live"] == "running"
    assert pairs() == {"done": len(done), "live": 50} and folded == ["live"] * 10
    store(broker, [*running[50:], done[3], ("arbor.log.it's.x", b"junk", "")])
    assert pairs() == {"done": len(done), "live": len(done)}
    assert pairs("SELECT campaign, reason FROM events WHERE void") == {"done": "repeat", "it's": "unparsable"}


def test_workers_give_the_same_rows_as_one_process(broker, entries, monkeypatch):
    store(broker, [message for name in "abc" for message in sign_as_campaign(name, entries)])
    query = "SELECT (campaign, id)::VARCHAR, t FROM trials t"
    alone = pairs(query)
    shutil.rmtree(broker.home.path / "cache")
    monkeypatch.setattr(catching_up.CatchUp, "_workers_wanted", lambda _: 2)
    assert pairs(query) == alone != {}


def test_a_torn_or_stale_cache_never_gives_a_wrong_answer(broker, entries, tmp_path, monkeypatch):
    store(broker, list(sign_as_campaign("a", entries))[:30])
    for share in 0, 0.5, 0.9:
        assert pairs() == {"a": 30}
        [file] = broker.home.path.glob("cache/sql/*/*.duckdb")
        file.write_bytes(file.read_bytes()[: int(file.stat().st_size * share)])
    assert pairs() == {"a": 30}
    monkeypatch.setenv("ARBOR_HOME", str(tmp_path))
    shutil.copytree(broker.home.path / "cache", create_simulation_home(Home.locate()).path / "cache")
    with Connector.open(Home.locate()) as other:
        store(other, list(sign_as_campaign("b", entries))[:30])
        assert pairs() == {"b": 30}


@pytest.mark.parametrize(("first_place", "new_events"), [(300_000, 0), (300_000, 1), (8, 1)])
def test_a_cache_that_rots_unseen_gives_an_error_and_then_the_answer(broker, entries, first_place, new_events):
    store(broker, list(sign_as_campaign("a", entries))[:30])
    query = "SELECT position, body FROM events"
    expected = pairs(query)
    [file] = broker.home.path.glob("cache/sql/*/*.duckdb")
    data = bytearray(file.read_bytes())
    for place in range(first_place, len(data), 50_000):
        data[place] ^= 0xFF
    file.write_bytes(data)
    store(broker, list(sign_as_campaign("a", entries))[30 : 30 + new_events])
    with pytest.raises(OSError, match="run the command again"):
        pairs(query)
    assert expected.items() <= pairs(query).items() and pairs() == {"a": 30 + new_events}


def test_two_queries_run_at_once_and_a_later_one_imports_no_fold(broker, entries):
    store(broker, sign_as_campaign("a", entries))
    both = [subprocess.Popen([*ARBOR, "sql", COUNTS, "--json"], stdout=subprocess.PIPE) for _ in range(2)]
    assert [json.loads(query.communicate()[0]) for query in both] == [[{"campaign": "a", "n": len(entries)}]] * 2
    later = subprocess.run([sys.executable, "-X", "importtime", *ARBOR[1:], "sql", COUNTS], capture_output=True)
    imported = {line.rpartition(b"|")[2].strip() for line in later.stderr.splitlines()}
    assert b"duckdb" in imported and not imported & {b"arbor_schemas.protocol.fold", b"numpy", b"aiohttp.client"}


def test_a_readers_credentials_are_enough(nats_server, entries, tmp_path, monkeypatch):
    async def write(members):
        async with AsyncExitStack() as stack:
            links = {role: await stack.enter_async_context(Connection(member)) for role, member in members.items()}
            for subject, data, signature in sign_as_campaign(
                "a", entries[:20], {r: m.identity for r, m in members.items()}
            ):
                await links[subject.split(".")[3]].store(subject, data, {SIGNATURE: signature})

    with Deployment(tmp_path) as deployment:
        asyncio.run(write({role: fleet.load(deployment.enroll(role, role)) for role in ROLES}))
        monkeypatch.setenv("ARBOR_CREDENTIALS", str(deployment.enroll("reader")))
        assert pairs() == {"a": 20} and pairs("SELECT campaign, status FROM campaigns") == {"a": "running"}
        assert queries.read_campaign(None)[1].id == "a"


def test_a_command_on_one_campaign_folds_no_other(broker, folded):
    start = Campaign(typical_world()).entries
    store(broker, [message for name in ("ab1", "ab2", "c") for message in sign_as_campaign(name, start)])
    assert [queries.read_campaign(prefix)[1].id for prefix in (None, "ab1")] == ["c", "ab1"]
    assert folded.count("ab2") <= 2  # each command reads its start, for its name
    store(broker, sign_as_campaign("cuckoo", start, {role: author(role, root="22" * 32).identity for role in ROLES}))
    assert queries.read_campaign(None)[1].id == "c"
    with pytest.raises(BadInput, match="ab1 or ab2"):
        queries.read_campaign("ab")


def test_csv_keeps_text_from_becoming_a_formula_and_leaves_numbers_alone():
    cells = "-1.5, -2, '--batch 8', ' =1+1', '@x', 'a;=\"b\"' || chr(10) || 'c', chr(27) || '[2J', NULL, ['-x'], true"
    printed = run("--csv", f'SELECT 1 AS "=head", {cells}')
    header, row = csv.reader(io.StringIO(printed))
    assert header[0] == "'=head" and "\n1,-1.5,-2," in printed
    assert row[3:] == ["'--batch 8", "' =1+1", "'@x", 'a;="b"\nc', "\\x1b[2J", "", '["-x"]', "true"]


def test_a_snapshot_is_documented_and_replaces_nothing(broker, entries, tmp_path):
    store(broker, sign_as_campaign("a", entries))
    run("--snapshot", file := tmp_path / "all.duckdb")
    with pytest.raises(BadInput, match="exists already"):
        run("--snapshot", file)
    with duckdb.connect(file, read_only=True) as duck:
        assert duck.sql("SELECT count(*) FROM events").fetchall() == [(len(entries),)]
        assert duck.sql("SELECT count(comment) FROM duckdb_tables()").fetchall() == [(len(VIEWS),)]
    run("--snapshot", tmp_path / "all")
    assert len(list(tmp_path.glob("all/*.parquet"))) == len(VIEWS) and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    "words", ["", "x --snapshot y", "x --csv --json", "--snapshot x.parquet", "--snapshot absent/x.duckdb"]
)
def test_bad_options_are_refused(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInput):
        run(*words.split())
    assert not list(tmp_path.iterdir())
