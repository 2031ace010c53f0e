"""The log, on a real nats-server."""

import asyncio
import hashlib
import os
import random
import time

import pytest

from arbor_eventstore import ledgers, snapshots
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.log import SIGNATURE
from arbor_schemas import events as e
from arbor_schemas.protocol.fold import replay
from arbor_schemas.spec import Serve, Spec
from tests.services.profiler.bench import until
from tests.support.junk import store_junk
from tests.support.terminal import find_processes


async def start(log, campaign="one"):
    spec = Spec(serve=Serve(command=("server",)))
    event = e.CampaignStarted(root_key=log.author.identity.root_key, spec=spec, seed=1)
    return await log.append(campaign, event)


async def test_a_follower_and_a_latecomer_fold_the_same_ledger(broker):
    entries = []
    async with broker.log() as operator, broker.log("critic", on_entry=entries.append) as critic:
        assert await start(operator) is None
        assert await critic.until(lambda: critic.states, timeout=10)
        assert await critic.append("one", e.WorkClaimed(work="critic")) is None
        assert await critic.append("one", e.StopRequested()) == "the critic may not say StopRequested"
        async with broker.log() as late:
            assert late.ledgers["one"] == critic.ledgers["one"] == replay("one", entries)


async def test_a_follower_of_one_campaign_sees_no_other(broker):
    async with broker.log() as operator:
        await start(operator, "one")
        await start(operator, "two")
    async with broker.log(campaign="one") as log, broker.log(campaign="three") as empty:
        assert (list(log.states), empty.states) == (["one"], {})


async def test_junk_is_void_and_stops_nobody(broker):
    async with asyncio.timeout(30), broker.log() as log:
        await start(log)
        count = await store_junk(broker.credentials("critic"), "one")
        assert await log.append("one", e.StopRequested()) is None
        async with broker.log() as late:
            assert late.ledgers == log.ledgers and len(late.ledgers["one"].voids) > count


async def test_the_time_is_the_brokers_whatever_this_clock_says(broker, monkeypatch):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: 0.0)
    async with broker.log() as log:
        assert log.now() == pytest.approx(true_time(), abs=30)
        await start(log)
        assert log.now() >= log.states["one"].started_at - 1e-3


async def test_an_event_stored_twice_has_the_verdict_of_its_first_copy(broker, monkeypatch):
    async def twice(connection, subject, data, headers):
        await store(connection, subject, data, {SIGNATURE: headers[SIGNATURE]})
        return await store(connection, subject, data, headers)

    store = Connection.store
    monkeypatch.setattr(Connection, "store", twice)
    async with broker.log() as log:
        assert await start(log) is None
        assert dict(log.ledgers["one"].voids) == {2: "repeat"}


async def test_an_ended_campaign_is_forgotten_only_on_request(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(ledgers, "LINGER", 0)
    async with broker.log() as operator, broker.log("orchestrator", cache=tmp_path / "cache") as log:
        await start(operator, "one")
        await start(operator, "two")
        await log.until(lambda: "two" in log.states)
        await log.append("one", e.WorkClaimed(work="orchestrator"))
        await log.append("one", e.ResultProposed(proposal=0, node=0, stop_reason="stopped"))
        async with broker.log("critic") as critic:
            await critic.append("one", e.WorkClaimed(work="critic"))
            assert await critic.append("one", e.ProposalApproved(proposal=0, trials=())) is None
        while "one" in log.states:
            await asyncio.sleep(0.01)
        assert await log.append("one", e.WorkClaimed(work="x")) == "the campaign has ended"
        assert list(log.ledgers) == ["two"] and "one" in operator.states


async def test_a_restart_from_the_cache_reads_only_what_is_new_and_folds_the_same(broker, tmp_path, monkeypatch):
    monkeypatch.setattr("arbor_eventstore.log._SNAPSHOT_EVERY", 1)
    cache, read = tmp_path / "cache", []
    async with broker.log() as operator:
        await start(operator)
        async with broker.log("critic", cache=cache):
            await until(cache.exists)
        await operator.append("one", e.StopRequested())
        async with broker.log("critic", cache=cache, on_entry=read.append) as restarted:
            assert len(read) == 1 and restarted.ledgers == operator.ledgers and restarted.states == operator.states


@pytest.mark.parametrize("torn", [False, True])
async def test_a_cache_that_is_torn_or_of_another_stream_is_ignored(broker, tmp_path, torn):
    snapshots.save(cache := tmp_path / "cache", snapshots.Snapshot(1, b"other", {}, set(), {}, {"one"}, {}))
    cache.write_bytes(cache.read_bytes()[: -5 if torn else None])
    async with broker.log() as operator:
        await start(operator)
    async with broker.log("critic", cache=cache) as log:
        assert list(log.states) == ["one"]


async def test_a_long_log_is_read_whole_and_in_order_however_campaigns_interleave(broker):
    draw = random.Random(1)
    written = []
    while len(written) < 4000:
        campaign = draw.choice(["one", "two", "two", "three"])
        written += [campaign] * draw.choice([1, 1, 2, 31, 32, 33, 300])
    async with broker.connection() as connection:
        for number, campaign in enumerate(written):
            await connection.client.publish(f"arbor.log.{campaign}.critic.Junk", b"%d" % number)
        await connection.store("arbor.log.last.critic.Junk", b"%d" % len(written))
    for followed in None, "one", "two":
        entries = []
        async with broker.log(campaign=followed, on_entry=entries.append):
            expected = [number for number, name in enumerate([*written, "last"]) if followed in (None, name)]
            assert [int(entry.data) for entry in entries] == expected


async def test_the_poll_finds_entries_when_no_wake_up_arrives(broker, monkeypatch):
    async with broker.log() as operator, broker.log("critic") as critic:
        monkeypatch.setattr(critic.follower, "wake_up", lambda: None)
        await start(operator)
        assert await critic.until(lambda: critic.states, timeout=30)


@pytest.mark.parametrize("victim", ["--config", "arbor_eventstore.broker.daemon"])
async def test_appending_outlasts_a_killed_broker(broker, arbor_home, victim):
    async with broker.log() as log:
        await start(log)
        [process] = find_processes(arbor_home, victim)
        process.kill()
        appending = asyncio.create_task(log.append("one", e.StopRequested()))
        while not appending.done():
            broker.home_broker.ensure_running()
            await asyncio.sleep(0.1)
        assert appending.result() is None
        assert log.ledgers["one"].position == 2


async def test_artifacts_are_stored_under_their_digest(broker):
    async with broker.log() as one, broker.log() as other:
        for data in os.urandom(3_000_000), b"":
            [digest] = set(await asyncio.gather(one.artifacts.put(data), other.artifacts.put(data)))
            assert await other.artifacts.get(digest) == data
        with pytest.raises(ArtifactMissing):
            await one.artifacts.get("0" * 64)


async def test_junk_under_a_digest_neither_blocks_nor_alters_an_artifact(broker):
    async def spoil():
        for junk in b"", b"junk", b"chunks 1 1 2 999999":
            await log.client.request(f"arbor.artifact.{digest}", junk, timeout=10)

    digest = hashlib.sha256(data := os.urandom(1_200_000)).hexdigest()
    async with broker.log() as log:
        await spoil()
        for missing in digest, ">", "no digest":
            with pytest.raises(ArtifactMissing):
                await log.artifacts.get(missing)
        assert await log.artifacts.put(data) == digest
        await spoil()
        assert await log.artifacts.get(digest) == data
