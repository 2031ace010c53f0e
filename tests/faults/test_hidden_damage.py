"""Damage that no file's stamp shows: rot, and damage to events that had no spare yet."""

import asyncio
import random
import shutil
import struct

import pytest

from arbor_cli import patches
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.local.broker import HomeBroker
from arbor_eventstore.artifacts import Artifacts
from arbor_eventstore.broker.spare import blocks, incidents, manifest
from arbor_eventstore.export.reading import read
from tests.faults.test_damage import ARTIFACT_BLOCK, BLOCK, WARNING, append, delete, stored, truncate
from tests.releases.test_format_1 import ANSWERS, EXPORT, holds, unpack
from tests.support.terminal import arbor, ask

FINISHED = ANSWERS["export"]["audit"]["campaign"]


@pytest.fixture
def home(arbor_home, nats_server):
    """As release 1 left it, with no spare."""
    unpack("home", arbor_home)
    return Home.locate()


@pytest.fixture
def large_home(home):
    """More than a start reads again. Its only campaign has finished."""
    shutil.rmtree(home.places.store)
    arbor("import", EXPORT)

    async def pad(connector):
        async with connector.connection() as connection:
            await Artifacts(connection).put(bytes(28 << 20))

    with Connector.open(home) as connector:
        asyncio.run(pad(connector))
    return home


def flip_after(file, words):
    content = bytearray(file.read_bytes())
    content[content.index(words) + len(words) + 200] ^= 1
    file.write_bytes(content)


def rot(home, name, words):
    """As if the file had not been written to, and its turn to be read again were far off."""
    places = home.places
    flip_after(places.store / name, words)
    known = manifest.read(places.manifests[0])
    known.files[name].stamp = manifest.stamp(places.store / name, places.spare / name)
    known.files = dict(sorted(known.files.items(), key=lambda item: item[0] in (BLOCK, ARTIFACT_BLOCK)))
    known.turn = -1
    manifest.write(known, places.manifests)


@pytest.mark.parametrize("command", [["list"], ["status"], ["sql", "SELECT campaign FROM campaigns"]])
def test_a_rotted_start_does_not_hide_its_campaign(large_home, command):
    before = ask(*command)
    shutil.rmtree(large_home.path / "cache", ignore_errors=True)
    rot(large_home, BLOCK, f"{FINISHED}.operator.CampaignStarted".encode())
    assert WARNING in arbor(*command, code=1).stderr
    assert ask(*command) == before


def test_an_export_does_not_go_without_a_rotted_artifact(large_home, tmp_path):
    artifacts = read(EXPORT).artifacts
    largest = max(artifacts, key=lambda digest: len(artifacts[digest]))
    rot(large_home, ARTIFACT_BLOCK, largest.encode())
    command = ["export", FINISHED, "--artifacts", "-o", tmp_path / "again.jsonl"]
    assert WARNING in arbor(*command, code=1).stderr
    arbor(*command)
    assert read(tmp_path / "again.jsonl").artifacts == artifacts


@pytest.mark.parametrize("command", [["report", FINISHED, "-o", "-"], ["recipe", FINISHED]])
def test_an_answer_does_not_go_without_a_rotted_patch(large_home, command):
    rot(large_home, ARTIFACT_BLOCK, patches.diff_digests(read(EXPORT).ledger().state)[0].encode())
    assert "an artifact is damaged" in arbor(*command, code=1).stderr
    assert "restored from its spare" in arbor("status", FINISHED).stderr


def test_rot_that_the_broker_finds_first_is_mended_from_the_spare(large_home, capsys):
    whole = (large_home.places.store / BLOCK).read_bytes()
    rot(large_home, BLOCK, b"TrialFinished")
    for name in blocks.indexes(large_home.places.store):
        (large_home.places.store / name).unlink()  # so the broker checks each record, as after a crash
    with Connector.open(large_home):
        assert (large_home.places.store / BLOCK).read_bytes() == whole
    told = capsys.readouterr().err
    assert "restored from its spare" in told
    assert "LOST" not in told


@pytest.fixture
def crashed(home, tmp_path):
    """The last events never reached the spare."""
    stored(home)
    shutil.copytree(home.places.spare, tmp_path / "spare")
    with Connector.open(home) as connector:
        for name in b"late 1", b"late 2", b"late 3":
            append(connector, name.ljust(300))
    shutil.copytree(tmp_path / "spare", home.places.spare, dirs_exist_ok=True)
    return home


def test_a_flipped_bit_that_is_newer_than_the_spare_is_told(crashed, capsys):
    flip_after(crashed.places.store / BLOCK, b"late 2")
    stored(crashed)
    assert "LOST" in capsys.readouterr().err


def test_a_block_restored_after_a_crash_is_not_said_to_be_whole(crashed, capsys):
    for name in blocks.indexes(crashed.places.store):
        (crashed.places.store / name).unlink()
    (crashed.places.store / BLOCK).unlink()
    stored(crashed)
    assert "may be LOST" in capsys.readouterr().err


def lengthen_the_last_record(file, rng):
    content = bytearray(file.read_bytes())
    *_, before, last = blocks.records(bytes(content), 0, 0)
    struct.pack_into("<I", content, before.end, last.end - before.end + 4096)
    file.write_bytes(content)


@pytest.mark.parametrize("damage", [truncate, delete, lengthen_the_last_record])
@pytest.mark.parametrize("last_broker", ["2.9", "today's"])
def test_an_older_home_that_was_cut_short_is_told_once(home, damage, last_broker, capsys):
    if last_broker != "2.9":
        stored(home)
        forget_the_spare(home)
    damage(home.places.store / BLOCK, random.Random(1))
    stored(home)
    assert "events are LOST" in capsys.readouterr().err
    shutil.rmtree(home.places.incidents)
    stored(home)
    assert WARNING not in capsys.readouterr().err


def forget_the_spare(home):
    shutil.rmtree(home.places.spare)
    home.places.manifests[1].unlink()


def test_an_older_home_that_lacks_a_block_in_the_middle_is_told(large_home, capsys):
    forget_the_spare(large_home)
    (large_home.places.store / ARTIFACT_BLOCK).with_stem("2").unlink()
    with Connector.open(large_home):
        assert "artifacts (logs, patches, inputs) are LOST" in capsys.readouterr().err
    assert not incidents.suspecting(large_home.places.incidents, FINISHED)


def test_a_campaign_that_is_not_next_to_a_loss_may_have_had_events_in_it(large_home):
    with Connector.open(large_home) as connector:
        for _ in range(40):
            append(connector, bytes(512 << 10))
    forget_the_spare(large_home)
    (large_home.places.store / BLOCK).with_stem("3").unlink()
    with Connector.open(large_home):
        assert incidents.suspecting(large_home.places.incidents, FINISHED)


@pytest.mark.parametrize(("first", "code"), [("0", 0), ("x", 1), (None, 1)], ids=["another", "no key", "deleted"])
def test_a_root_key_that_was_damaged_before_it_had_a_spare_is_told_and_can_be_put_back(home, first, code):
    file = home.path / "root.key"
    key = file.read_text()
    file.unlink()
    if first:
        file.write_text(first * 8 + key[8:])
    told = arbor("list", code=code).stderr
    assert "root.key" in told
    assert "from a backup" in told
    file.write_text(key)
    assert holds(ask("list"), ANSWERS["home"]["list"])


def test_a_spare_whose_disk_is_gone_is_named(home, tmp_path):
    home.places.spare.symlink_to(tmp_path / "unmounted")
    assert "mount its disk, or delete the link" in arbor("list", code=1).stderr


def test_a_campaign_that_lost_its_end_is_not_offered_for_resuming_and_an_import_completes_it(home):
    block = home.places.store / BLOCK
    content = block.read_bytes()
    block.write_bytes(content[: content.index(f"{FINISHED}.orchestrator.ResultProposed".encode())])
    for command, *options in ["status"], ["report", "-o", "-"], ["steer", "--launches", "5"], ["resume"], ["stop"]:
        done = arbor(command, FINISHED, *options, code=1)
        assert f"campaign {FINISHED} may have lost events" in done.stderr
        assert "arbor resume" not in done.stdout + done.stderr
    arbor("import", EXPORT)
    assert ask("status", FINISHED)["status"] == "finished"


def test_a_broker_that_does_not_sync_is_named(home, nats_server, tmp_path, monkeypatch, capsys):
    HomeBroker(home).warn_unless_syncing()
    assert not capsys.readouterr().err
    old = tmp_path / "nats-server"
    old.write_text("#!/bin/sh\necho nats-server: v2.9.10\n")
    old.chmod(0o700)
    monkeypatch.setenv("ARBOR_NATS_SERVER", str(old))
    HomeBroker(home).warn_unless_syncing()
    assert f"{old} is older than 2.10" in capsys.readouterr().err


@pytest.mark.parametrize("content", [None, bytes(65), b'a"b\n'], ids=["deleted", "zeroed", "flipped"])
def test_a_lost_token_is_made_anew(home, content):
    token = home.path / "broker.token"
    token.unlink()
    if content:
        token.write_bytes(content)
    assert holds(ask("list"), ANSWERS["home"]["list"])
