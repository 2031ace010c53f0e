import asyncio
import json
import shutil
import sys

import pytest

from arbor_cli import campaign_file
from arbor_cli.commands import summaries
from arbor_cli.commands.campaign.recallable import recallable
from arbor_cli.commands.cleaning.command import clean
from arbor_cli.commands.exports.exporting import export
from arbor_cli.commands.history import listing, queries
from arbor_cli.commands.knowledge_base import load_knowledge
from arbor_cli.commands.planning.preview import make_plan
from arbor_cli.commands.reports.saving import report
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_eventstore import ledgers
from arbor_orchestrator.knowledge.recall import recall
from arbor_schemas.events import KnowledgeImported
from arbor_schemas.views.knowledge import KeptPatch, Knowledge, experience
from tests.support.history import create_simulation_home, sign_as_campaign, store
from tests.support.reopening import reopen
from tests.support.sim import author, simulate
from tests.support.terminal import eventually, processes
from tests.support.world import World


def small_campaign():
    return simulate(World({"--batch": ["1", "8"]}, lambda settings: int(settings["--batch"]) ** 0.3))


@pytest.fixture(scope="module")
def campaign():
    return small_campaign()


@pytest.fixture
def connector(nats_server, campaign):
    with Connector.open(create_simulation_home(Home.locate())) as connector:
        store(connector, sign_as_campaign("old", campaign.entries))
        store(connector, sign_as_campaign("cut", campaign.entries[:20]))
        store(connector, sign_as_campaign("new", campaign.entries))
        yield connector


@pytest.fixture
def listed(capsys):
    def rows():
        capsys.readouterr()
        listing.campaigns(json=True)
        return {row["campaign"]: row for row in json.loads(capsys.readouterr().out)}

    return rows


@pytest.fixture
def folded(monkeypatch):
    """The campaigns of which anything has been folded."""
    names = set()
    fold = ledgers.fold
    monkeypatch.setattr(ledgers, "fold", lambda ledger, *rest: names.add(ledger.campaign) or fold(ledger, *rest))
    return names


def cache_file(home):
    return home.path / "cache" / summaries.FILE_NAME


def test_a_summary_says_what_the_fold_says(connector, listed, capsys):
    first = listed()
    assert list(first) == ["old", "cut", "new"]
    assert listed() == first
    for name, row in first.items():
        queries.status(name, None, json=True)
        assert json.loads(capsys.readouterr().out).items() <= row.items()


def test_commands_fold_only_the_campaign_that_they_are_asked_for(connector, listed, folded, tmp_path):
    listed()
    folded.clear()
    listed()
    assert [entry.campaign for entry in load_knowledge(connector.home).experiences][-1] == "new"
    assert not folded
    queries.status("ol", None, json=True)
    report("ol", str(tmp_path / "report.md"), None, json=True)
    export("ol", str(tmp_path / "export.jsonl"), with_artifacts=False, json=True)
    assert folded == {"old"}


def test_clean_and_plan_fold_no_campaign_that_they_do_not_borrow_from(connector, listed, folded, tmp_path):
    file = tmp_path / "campaign.json"
    file.write_text(json.dumps({"serve": {"command": [sys.executable, "--port", "{port}"]}}))
    listed()
    folded.clear()
    clean(dry_run=False, json=True)
    make_plan(campaign_file.load(file), use_knowledge=True)
    listed()
    assert not folded


def test_a_reopened_campaign_is_summarized_again(connector, listed, folded):
    reopened = small_campaign()
    sealed = len(reopened.entries)
    reopen(reopened)
    messages = list(sign_as_campaign("again", reopened.entries[: sealed + 1]))
    store(connector, messages[:sealed])
    assert listed()["again"]["status"] == "finished"
    folded.clear()
    store(connector, messages[sealed:])
    assert listed()["again"]["status"] == "interrupted"
    assert folded == {"again"}


def test_a_campaign_is_shown_as_running_only_while_it_runs(connector, listed):
    assert listed()["cut"]["status"] == "interrupted"
    with connector.home.lock_campaign("cut"):
        assert listed()["cut"]["status"] == "running"
    assert listed()["cut"]["status"] == "interrupted"


def test_a_campaign_newer_than_the_cache_is_found_and_a_void_start_is_not(connector, campaign, listed, capsys):
    listed()
    store(connector, sign_as_campaign("newer", campaign.entries))
    for junk in [], sign_as_campaign("void", campaign.entries[:1], {"operator": author("critic").identity}):
        store(connector, junk)
        queries.tree(None, json=True)
        assert json.loads(capsys.readouterr().out)["campaign"] == "newer"


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data.replace(b"finished", b"finisheD")])
def test_a_damaged_cache_changes_nothing(connector, listed, damage):
    before = listed()
    file = cache_file(connector.home)
    file.write_bytes(damage(file.read_bytes()))
    assert listed() == before


def test_the_cache_of_another_log_is_not_used(nats_server, campaign, listed, tmp_path, monkeypatch):
    homes = [create_simulation_home(Home(tmp_path / name)) for name in ("one", "two")]
    for home in homes:
        monkeypatch.setenv("ARBOR_HOME", str(home.path))
        with Connector.open(home) as connector:
            store(connector, sign_as_campaign(home.path.name, campaign.entries))
            if cache_file(homes[0]).exists():
                shutil.copy(cache_file(homes[0]), home.folder("cache"))
            assert list(listed()) == [home.path.name]
    eventually(lambda: not any(processes(home.path) for home in homes))


def test_a_run_stores_less_knowledge_and_recalls_the_same(campaign):
    one = experience(campaign.state)
    contexts = [one.context.model_copy(update={"version": version}) for version in ("", "old")]
    many = [one.model_copy(update={"campaign": f"c{n}", "context": contexts[n // 20]}) for n in range(40)]
    many[0] = many[0].model_copy(update={"patches": (KeptPatch(diff="+fast"),)})
    kept = recallable(Knowledge(format=1, experiences=tuple(many))).experiences
    assert len(kept) == 11 and kept[0].patches
    assert recall(campaign.state, kept) == recall(campaign.state, many)


@pytest.mark.parametrize("stored", [True, False])
def test_an_import_that_cannot_be_read_is_left_out_with_a_warning(connector, capsys, stored):
    async def import_junk():
        async with connector.log("operator", "import-junk") as log:
            digest = await log.artifacts.put(b"{") if stored else "0" * 64
            await log.append("import-junk", KnowledgeImported(root_key=log.author.identity.root_key, artifact=digest))

    before = load_knowledge(connector.home)
    asyncio.run(import_junk())
    assert load_knowledge(connector.home) == before
    assert "import-junk cannot be read" in capsys.readouterr().err
