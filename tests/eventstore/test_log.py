"""The log, on a real nats-server."""

import asyncio
import os

import pytest

from arbor_eventstore import service
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.log import SIGNATURE
from arbor_schemas import events as e
from arbor_schemas.fold import replay
from arbor_schemas.spec import Serve, Spec
from tests.support.terminal import running

JUNK = [
    (b"", None),
    (b"\xff\x00\xfe", None),
    (b"{", {"content-type": "application/json"}),
    (b"[" * 5000, {SIGNATURE: "zz"}),
    (b"x" * 300_000, {SIGNATURE: "\N{SNOWMAN}"}),
    (b"", {"Status": "100"}),
    (b"", {"Status": "503"}),
]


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


@pytest.mark.parametrize(("data", "headers"), JUNK, ids=range(len(JUNK)))
async def test_junk_is_void_and_stops_nobody(broker, data, headers):
    async with asyncio.timeout(15), broker.log() as log:
        await start(log)
        await log.client.jetstream().publish("arbor.log.one.critic.Junk", data, headers=headers)
        async with broker.log() as late:
            assert list(late.ledgers["one"].voids) == [2]
        assert await log.append("one", e.StopRequested()) is None


async def test_a_long_log_is_read_whole(broker):
    async with broker.log(campaign="other") as log:
        for _ in range(3000):
            await log.client.publish("arbor.log.one.critic.Junk", b"x" * 2000)
        await log.client.jetstream().publish("arbor.log.one.critic.Junk", b"last")
    async with broker.log() as log:
        assert log.ledgers["one"].position == 3001


@pytest.mark.parametrize("victim", ["--config", "arbor_cli.embedded.keeper"])
async def test_appending_outlasts_a_killed_broker(broker, arbor_home, victim):
    async with broker.log() as log:
        await start(log)
        [process] = running(arbor_home, victim)
        process.kill()
        appending = asyncio.create_task(log.append("one", e.StopRequested()))
        while not appending.done():
            broker.ensure()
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


async def test_a_seat_is_taken_over_only_once_its_holder_is_gone(broker, monkeypatch):
    async def silent(state, now):
        return []

    monkeypatch.setattr(service, "_TICK", 0.05)
    async with broker.log() as operator, broker.log("critic") as second:
        await start(operator)
        async with broker.log("critic") as first:
            voting = asyncio.create_task(service.vote(first, silent))
            assert await second.until(lambda: second.states and second.states["one"].claims, timeout=10)
            assert not await service.claim(second, "one", "critic")
            voting.cancel()
            await asyncio.wait([voting])
            assert await service.claim(second, "one", "critic")


async def test_work_is_reported_once_done_and_cancelled_once_lost(broker):
    async def endless(state):
        await asyncio.Event().wait()

    async def survey(state):
        return e.HostSurveyed(error="no devices")

    async with broker.log() as operator, broker.log("profiler") as slow, broker.log("profiler") as quick:
        await start(operator)
        await slow.until(lambda: slow.states)
        working = asyncio.create_task(service.work(slow, "one", "survey", endless))
        await quick.until(lambda: quick.states and quick.states["one"].claims)
        await quick.append("one", e.WorkClaimed(work="survey", replaces=2))
        await asyncio.wait_for(working, 10)
        await service.work(quick, "one", "survey", survey)
        assert quick.states["one"].surveyed.error == "no devices"
        assert not quick.ledgers["one"].voids
