"""What users wrote and stored with format 1, which every later release must open. Never make `1/` anew.

Its campaigns ran on the tests' simulated server, and its keys guard nothing. `answers.json` has what the commands said.
"""

import json
import tarfile
from pathlib import Path

import pytest

from arbor_cli.deployment import fleet
from tests.releases.surface import surface
from tests.support.terminal import arbor, ask

STORED = Path(__file__).with_name("1")
EXPORT = STORED / "campaign.jsonl"
ANSWERS = json.loads((STORED / "answers.json").read_text())
PROSE = {"reason", "message", "title", "waiting_for"}


def holds(now, then):
    """An object may have gained fields since, and its prose may have been reworded."""
    if isinstance(then, dict):
        return all(name in now and (name in PROSE or holds(now[name], value)) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == (pytest.approx(then) if isinstance(then, float) else then)


def unpack(name, folder):
    with tarfile.open(STORED / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="tar")


@pytest.fixture
def home(arbor_home, nats_server):
    unpack("home", arbor_home)


def test_no_public_name_is_gone():
    assert set((STORED / "surface.txt").read_text().splitlines()) - surface() == set()


@pytest.mark.parametrize("command", ["audit", "replay"])
def test_the_export_reads_as_it_did(command):
    assert holds(ask(command, EXPORT), ANSWERS["export"][command])


def test_the_export_gives_a_report():
    assert f"{ANSWERS['home']['list'][0]['gain']['ratio']:.2f}x" in arbor("report", "--from", EXPORT, "-o", "-").stdout


def test_the_home_reads_as_it_did(home, tmp_path):
    for command, answer in ANSWERS["home"].items():
        assert holds(ask(*command.split(maxsplit=1 if command.startswith("sql") else -1)), answer), command
    arbor("export", ANSWERS["export"]["audit"]["campaign"], "--artifacts", "-o", again := tmp_path / "again.jsonl")
    assert holds(ask("audit", again), ANSWERS["export"]["audit"] | {"exporter": ask("audit", again)["exporter"]})


def test_the_commands_that_write_a_file_keep_their_fields(home, tmp_path):
    exported = ask("export", "-o", tmp_path / "log.jsonl")
    assert exported.keys() >= {"campaign", "file", "root", "finished", "events", "artifacts"}
    assert ask("report", "-o", tmp_path / "report.html").keys() >= {"campaign", "file", "status"}
    assert ask("sql", "--snapshot", tmp_path / "all.duckdb").keys() >= {"snapshot", "views"}


def test_the_interrupted_campaign_in_it_can_be_ended(home):
    assert ask("status")["status"] == "interrupted"
    assert ask("stop", "--now")["stop_reason"] == "stopped"


def test_its_knowledge_is_imported_whole(nats_server):
    arbor("knowledge", "import", STORED / "knowledge.json")
    assert holds(ask("knowledge", "list"), ANSWERS["home"]["knowledge list"])


def test_its_campaign_file_means_the_same():
    assert holds(ask("check", STORED / "campaign.yaml"), ANSWERS["check"])


def test_its_deployment_admits_members_old_and_new(tmp_path):
    unpack("deployment", tmp_path)
    arbor("enroll", "critic", "new", "--deployment", tmp_path, "-o", tmp_path / "new.json")
    old, new = (fleet.load(tmp_path / f"{name}.json").identity for name in ("old", "new"))
    assert new.certificate.issued_by(old.root_key)
    assert "already enrolled" in arbor("enroll", "critic", "old", "--deployment", tmp_path, "-o", "x", code=2).stderr
