import json
import os
from functools import cache
from pathlib import Path

import pytest

from arbor_cli.commands.cleaning import command, disk
from arbor_cli.commands.cleaning.needs import Needs
from arbor_cli.commands.outlines import outline
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_eventstore import locks
from arbor_profiler.cleanup import mark_in_use
from arbor_profiler.source.builds import Builds
from arbor_schemas.errors import Failed
from arbor_schemas.events import CampaignSteered
from arbor_schemas.measurements import Command
from arbor_schemas.spec import Serve
from tests.support.history import create_simulation_home, sign_as_campaign, store
from tests.support.sim import Campaign, simulate
from tests.support.terminal import arbor, ask
from tests.support.world import World, with_fields

SIZE = 100_000


def model_name(kind):
    return f"smol-0123456789ab-{kind}.gguf"


@cache
def finished():
    """Its answer names the Q8_0 model."""

    def fault(settings, trial):
        return with_fields(command=Command(words=("server", f"--model=/x/{model_name(settings['--weights'])}")))

    world = World({"--weights": ["F16", "Q8_0"]}, lambda s: 2 ** (s["--weights"] == "Q8_0"), fault, noise=0.005)
    return simulate(world, name="done")


@cache
def interrupted():
    """It was started on a prepared model."""
    return Campaign(World({}, options={"serve": Serve(command=("server", "-m", model_name("Q6_K")))}), name="open")


def write(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(os.urandom(SIZE))
    return file


def prepare(home, kind, *users):
    file = write(home.path / "prepared" / model_name(kind))
    for campaign in users:
        mark_in_use(campaign, [file], file.parent)
    return file


def build(home, campaign):
    folder = Builds(Serve(command=("server",)), home.path / "prepared", campaign).folder_for({}, [])
    return write(folder / ".caches" / "kernel.so")


@pytest.fixture
def home():
    return create_simulation_home(Home.locate())


@pytest.fixture
def clean(home, monkeypatch, capsys):
    """Without a broker."""
    outlines = {campaign.state.id: outline(campaign.state) for campaign in (finished(), interrupted())}
    monkeypatch.setattr(command, "_outlines", lambda _: outlines)

    def run():
        command.clean(dry_run=False, json=True)
        return json.loads(capsys.readouterr().out)

    return run


def test_it_frees_what_nothing_needs_and_the_log_reads_as_before(home, nats_server):
    with Connector.open(home) as connector:
        for campaign in finished(), interrupted():
            store(connector, sign_as_campaign(campaign.state.id, campaign.entries))
        unused = [prepare(home, "Q4_0", "done"), build(home, "done"), write(home.path / "cache" / "critic")]
        needed = [prepare(home, "Q8_0", "done"), build(home, "open"), write(home.path / "patches" / "done.patch")]
        query = "SELECT count(*) AS n FROM events"
        events = ask("sql", query)

        preview = ask("clean", "--dry-run")
        assert all(file.exists() for file in unused)
        assert preview["bytes"] > 3 * SIZE
        shown = arbor("clean").stdout
        assert "Freed" in shown and "the answer of campaign done names it" in shown
        assert not any(Path(row["path"]).exists() for row in preview["deleted"])
        assert not any(file.exists() for file in unused) and all(file.exists() for file in needed)
        assert ask("sql", query) == events


@pytest.mark.parametrize(
    ("kind", "users", "reason"),
    [
        ("Q8_0", [], "the answer of campaign done"),
        ("Q6_K", [], "the command of campaign open"),
        ("Q4_0", ["done", "open"], "campaign open has not ended; arbor stop open --now"),
        ("Q4_0", ["elsewhere"], "not a campaign of this log"),
    ],
)
def test_a_model_that_may_be_needed_stays_with_its_reason(home, clean, kind, users, reason):
    file = prepare(home, kind, *users)
    [row] = clean()["kept"]
    assert file.exists() and reason in row["reason"]


def test_a_finished_campaign_that_is_being_resumed_keeps_its_files(home, clean):
    files = [prepare(home, "Q4_0", "done"), build(home, "done"), write(home.path / "prepared/workspaces/done-3/k.c")]
    with home.lock_campaign("done"):
        assert not clean()["deleted"]
    assert [row["kind"] for row in clean()["deleted"]] == ["model", "builds", "workspace"]
    assert not any(file.exists() for file in files)
    assert not clean()["kept"]


def test_the_files_of_a_verification_go_once_it_has_died(home, clean):
    file = build(home, "verify-0a1b2c3d")
    with home.lock_campaign("verify-0a1b2c3d"):
        assert not clean()["deleted"]
    assert clean()["deleted"] and not file.exists()


def test_an_earlier_answers_model_outlives_a_reopening():
    campaign = simulate(finished().world, name="done")
    steering = CampaignSteered(reopen=True, launches=10, bans=("--weights",))
    campaign.must("operator", steering)
    assert campaign.state.baseline == 0
    needs = Needs({"done": outline(campaign.state)}, is_running=lambda _: False)
    assert "answer" in needs.of_commands(model_name("Q8_0"))


def test_a_half_written_model_goes_only_once_its_writer_has(home, clean):
    file = write((home.path / "prepared" / model_name("Q4_0")).with_suffix(".partial"))
    with locks.try_acquire_folder(file.parent):
        clean()
        assert file.exists()
    clean()
    assert not file.exists()


def test_a_cache_that_a_query_holds_stays(home, clean):
    part = write(home.folder("cache", "sql", "key") / "part.duckdb")
    with locks.acquire(part.with_name("lock")):
        clean()
        assert part.exists()
    clean()
    assert [file.name for file in part.parent.iterdir()] == ["lock"]


@pytest.mark.parametrize(
    "link",
    [
        "prepared",
        "prepared/sources",
        "prepared/sources/done",
        "prepared/sources/done/tree",
        f"prepared/{model_name('Q4_0')}",
        f"prepared/{model_name('Q4_0')}.users",
        "cache",
        "cache/sql/key",
        "cache/sql/key/part",
    ],
)
def test_no_link_is_followed(home, clean, tmp_path, link):
    names = ("sources/done/a", "done/a", model_name("Q4_0"), "critic", "lock")
    outside = [write(tmp_path / name) for name in names]
    tmp_path.chmod(0o755)
    (home.path / link).parent.mkdir(parents=True, exist_ok=True)
    (home.path / link).symlink_to(tmp_path)
    if link.endswith("part"):
        (home.path / link).with_name("lock").touch()
    assert clean()["bytes"] < SIZE
    assert all(file.exists() for file in outside) and tmp_path.stat().st_mode & 0o777 == 0o755


def test_files_that_arbor_did_not_make_stay(home, clean):
    files = [write(home.path / name) for name in ("prepared/mine.gguf", "cache/pip/a", "cache/sql/mine/a")]
    assert len(clean()["kept"]) == 3 and all(file.exists() for file in files)


def test_a_file_with_another_hard_link_counts_for_nothing(home, clean, tmp_path):
    (tmp_path / "link").hardlink_to(prepare(home, "Q4_0"))
    assert clean()["bytes"] == 0


def test_a_deletion_that_fails_is_told_and_leaves_no_half_build_in_use(home, clean, monkeypatch, capsys):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    build(home, "done").parent.chmod(0o500)
    with monkeypatch.context() as patch, pytest.raises(Failed, match="1 item"):
        patch.setattr(disk.shutil, "rmtree", refuse)
        clean()
    assert "Permission denied" in json.loads(capsys.readouterr().out)["failed"][0]["reason"]
    assert not (home.path / "prepared/sources/done").exists()
    assert clean()["bytes"] >= SIZE and not list((home.path / "prepared/sources").iterdir())


def test_a_folder_that_is_no_home_is_left_alone(arbor_home):
    file = write(arbor_home / "cache" / "critic")
    command.clean(dry_run=False, json=False)
    assert file.exists() and list(arbor_home.iterdir()) == [file.parent]
