"""Damage to a home's files, while it is stopped or in use."""

import asyncio
import random
import shutil
from itertools import compress, count, pairwise

import pytest

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_eventstore.broker import streams
from arbor_eventstore.broker.connection import payload
from arbor_eventstore.broker.nats_server import version
from arbor_eventstore.broker.spare import blocks, keeping, manifest
from arbor_eventstore.broker.spare.places import Places
from arbor_schemas.errors import Failed
from tests.releases.test_format_1 import ANSWERS, holds, unpack
from tests.support.terminal import arbor, ask, eventually, find_processes

BLOCK = "jetstream/$G/streams/ARBOR/msgs/1.blk"
ARTIFACT_BLOCK = BLOCK.replace("ARBOR", streams.ARTIFACTS)
WARNING = "log was damaged"


def zero(file, rng):
    content = bytearray(file.read_bytes())
    start = rng.choice([place for place, byte in enumerate(content) if byte])
    content[start : start + 4096] = bytes(len(content[start : start + 4096]))
    file.write_bytes(content)


def flip(file, rng):
    content = bytearray(file.read_bytes())
    content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
    file.write_bytes(content)


def truncate(file, rng):
    file.write_bytes(file.read_bytes()[: rng.randrange(file.stat().st_size)])


def delete(file, rng):
    file.unlink()


async def read_streams(connector):
    async with connector.connection() as connection:
        return [await connection.messages(name, range(1, 500), ">") for name in (streams.LOG, streams.ARTIFACTS)]


def stored(home):
    """Every message, with its sequence and its time."""
    with Connector.open(home) as connector:
        return asyncio.run(read_streams(connector))


def append(connector, data):
    async def run():
        async with connector.connection() as connection:
            await connection.store("arbor.log.junk.x", data)

    asyncio.run(run())


@pytest.fixture
def home(arbor_home, nats_server):
    """As release 1 left it, with no spare."""
    unpack("home", arbor_home)
    return Home.locate()


@pytest.mark.parametrize("damage", [zero, flip, truncate, delete])
def test_damage_to_any_file_is_told_and_loses_nothing(home, damage, capsys):
    rng = random.Random(damage.__name__)
    before = stored(home)
    files = [*home.path.glob("broker/store/**/*"), *home.path.glob("spare/**/*"), home.path / "broker/manifest"]
    files = sorted(file for file in files if file.is_file() and "obs" not in file.parts and file.name != "root.key")
    assert len(files) >= 14
    for file in files:
        assert WARNING not in capsys.readouterr().err
        if not file.exists():  # an index of nats-server 2.9
            continue
        damage(file, rng)
        assert stored(home) == before, file
        assert str(file) in capsys.readouterr().err
        shutil.rmtree(home.path / "damaged")


def test_every_command_warns_until_the_saved_damage_is_deleted(home):
    stored(home)
    block = home.path / "broker/store" / BLOCK
    zero(block, random.Random(1))
    damaged = block.read_bytes()
    assert WARNING in arbor("list").stderr
    assert WARNING in arbor("tree").stderr
    assert holds(ask("list"), ANSWERS["home"]["list"])
    [saved] = home.path.glob(f"damaged/*/{BLOCK}")
    assert saved.read_bytes() == damaged


def test_a_damaged_campaign_is_not_called_interrupted(home):
    with Connector.open(home) as connector, pytest.raises(Failed, match="is damaged"):
        append(connector, b"the latest")
        [daemon] = find_processes(home.path, "arbor_eventstore.broker.daemon")
        daemon.suspend()  # as if the damage had left the file's stamp alone
        try:
            flip(home.path / "broker/store" / BLOCK, random.Random(1))
            connector.is_running(ANSWERS["home"]["list"][0]["campaign"])
        finally:
            daemon.resume()
    assert holds(ask("list"), ANSWERS["home"]["list"])


def test_a_start_reads_a_bounded_share_of_unchanged_files_and_in_time_all(home, monkeypatch):
    monkeypatch.setattr(keeping, "_SCRUB_BYTES", 1)
    monkeypatch.setattr(manifest, "stamp", lambda *files: " ".join("same" for _ in files))
    places = Places(home.path / "broker")
    keeping.Spare(places, allows_gaps=True).mend(None)
    whole = {name: (places.store / name).read_bytes() for name in blocks.originals(places.store)}
    for name in whole:
        flip(places.store / name, random.Random(1))
    for starts in range(1, len(whole) + 1):
        keeping.Spare(places, allows_gaps=True).mend(None)
        assert sum((places.store / name).read_bytes() == content for name, content in whole.items()) == starts


@pytest.mark.parametrize(("name", "damage"), [("root.key", flip), ("root.key", delete), ("spare/root.key", zero)])
def test_the_root_key_has_a_spare(home, name, damage, capsys):
    stored(home)
    whole = (home.path / name).read_bytes()
    damage(home.path / name, random.Random(1))
    stored(home)
    assert str(home.path / name) in capsys.readouterr().err
    assert (home.path / name).read_bytes() == whole


@pytest.mark.parametrize("has_spare", [True, False])
def test_a_home_without_its_format_file_does_not_seem_empty(home, has_spare):
    if has_spare:
        stored(home)
    (home.path / "format").unlink()
    assert Home.locate().exists


def test_a_deleted_store_comes_back(home):
    before = stored(home)
    shutil.rmtree(home.path / "broker")
    assert stored(home) == before


def test_damage_under_a_running_broker_is_mended(home, capsys):
    with Connector.open(home) as connector:
        append(connector, b"the latest")
        before = asyncio.run(read_streams(connector))
        eventually(lambda: b"the latest" in (home.path / "spare" / BLOCK).read_bytes())
        with (home.path / "broker/store" / BLOCK).open("r+b") as block:
            block.write(bytes(4096))
        eventually(lambda: list(home.path.glob("damaged/*/report.txt")))
        assert asyncio.run(read_streams(connector)) == before
    assert WARNING in capsys.readouterr().err


def test_events_newer_than_the_spare_outlive_damage_before_them(home, tmp_path):
    stored(home)
    shutil.copytree(home.path / "spare", tmp_path / "spare")
    with Connector.open(home) as connector:
        append(connector, b"the latest")
    before = stored(home)
    shutil.copytree(tmp_path / "spare", home.path / "spare", dirs_exist_ok=True)
    flip(home.path / "broker/store" / BLOCK, random.Random(1))
    assert stored(home) == before


def test_a_write_that_was_cut_short_is_no_damage(home, capsys):
    before = stored(home)
    block = home.path / "broker/store" / BLOCK
    content = block.read_bytes()
    block.write_bytes(content + content[:100])
    assert stored(home) == before
    with Connector.open(home) as connector:
        append(connector, b"the latest")
    assert len(stored(home)[0]) == len(before[0]) + 1
    assert WARNING not in capsys.readouterr().err


def test_with_both_copies_damaged_nothing_is_touched_until_the_loss_is_accepted(home, capsys):
    stored(home)
    rng = random.Random(1)
    copies = [home.path / folder / BLOCK for folder in ("broker/store", "spare")]
    for file in copies:
        zero(file, rng)
    damaged = [file.read_bytes() for file in copies]
    with pytest.raises(Failed, match=ANSWERS["home"]["list"][0]["campaign"]):
        stored(home)
    assert [file.read_bytes() for file in copies] == damaged
    for folder in "broker", "spare":
        (home.path / folder / "manifest").unlink()
    stored(home)
    assert "LOST" in capsys.readouterr().err
    assert {file.read_bytes() for file in home.path.glob(f"damaged/*/**/{BLOCK}")} == set(damaged)


@pytest.mark.parametrize("damage", [flip, delete])
def test_an_accepted_loss_costs_only_what_neither_copy_has(home, damage):
    events, artifacts = stored(home)
    damage(home.places.store / BLOCK, random.Random(1))
    (home.places.store / ARTIFACT_BLOCK).unlink()
    flip(home.places.spare / ARTIFACT_BLOCK, random.Random(1))
    with pytest.raises(Failed, match="so is its spare"):
        stored(home)
    for file in home.places.manifests:
        file.unlink()
    events_left, artifacts_left = stored(home)
    assert events_left == events
    assert len({message["seq"] for message in artifacts_left}) == len(artifacts) - 1


@pytest.mark.parametrize("damage", [zero, flip])
def test_damage_from_before_the_spare_is_told_and_costs_only_the_events_that_it_hit(home, damage, nats_server, capsys):
    block = home.path / "broker/store" / BLOCK
    whole = block.read_bytes()
    damage(block, random.Random(2))
    damaged = block.read_bytes()
    left = stored(home)
    ends = [0, *(record.end for record in blocks.records(whole, 0, 0))]
    is_whole = [whole[start:end] == damaged[start:end] for start, end in pairwise(ends)]
    if version(nats_server) < (2, 10):
        is_whole = is_whole[: is_whole.index(False)]
    assert {message["seq"] for message in left[0]} == set(compress(count(1), is_whole))
    assert "LOST" in capsys.readouterr().err
    assert damaged in [file.read_bytes() for file in home.path.glob(f"damaged/*/**/{BLOCK}")]
    shutil.rmtree(home.path / "damaged")
    assert stored(home) == left
    with Connector.open(home) as connector:
        append(connector, b"the latest")
    assert payload(stored(home)[0][-1]) == b"the latest"
    assert WARNING not in capsys.readouterr().err
