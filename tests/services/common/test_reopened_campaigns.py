"""A service drops a campaign that has ended, and takes it up again when the operator reopens it."""

import asyncio

import pytest

from arbor_common.campaigns import follow_campaigns, run_until
from arbor_eventstore import ledgers, snapshots
from arbor_eventstore.ledgers import MEMBERS
from arbor_schemas import events as e
from arbor_schemas.members import Revocation
from tests.eventstore.test_log import start

REOPEN = e.CampaignSteered(reopen=True, seconds=60)


async def finish(broker, proposal=0):
    async with broker.log("orchestrator") as orchestrator, broker.log("critic") as critic:
        await orchestrator.append("one", e.WorkClaimed(work="orchestrator"))
        result = e.ResultProposed(proposal=proposal, node=0, stop_reason="stopped", steerings=proposal)
        await orchestrator.append("one", result)
        await critic.append("one", e.WorkClaimed(work="critic"))
        assert await critic.append("one", e.ProposalApproved(proposal=proposal, trials=(), steerings=proposal)) is None


async def eventually(condition):
    while not condition():
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("linger", [0, 3600])
async def test_a_service_works_on_a_campaign_each_time_that_it_goes_on(broker, tmp_path, monkeypatch, linger):
    monkeypatch.setattr(ledgers, "LINGER", linger)
    stepped, ended = set(), []

    async def step(campaign):
        stepped.add(len(service.states[campaign].reopenings))

    async def on_end(state):
        ended.append(len(state.reopenings))

    async def operate():
        await start(operator)
        for count in range(3):
            await eventually(lambda count=count: count in stepped)
            await finish(broker, proposal=count)
            await eventually(lambda count=count: count in ended and (linger or not service.states))
            assert await operator.append("one", REOPEN) is None
        await operator.append("one", e.StopRequested())
        await service.until(lambda: service.ledgers.get("one") == operator.ledgers["one"])

    async with asyncio.timeout(60), broker.log() as operator, broker.log("profiler", cache=tmp_path / "c") as service:
        await run_until(operate(), follow_campaigns(service, step, on_end))
    assert ended == [0, 1, 2]


async def test_a_snapshot_from_after_the_end_does_not_hide_the_reopening(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(ledgers, "LINGER", 0)
    monkeypatch.setattr("arbor_eventstore.log._SNAPSHOT_EVERY", 1)
    cache = tmp_path / "cache"
    async with asyncio.timeout(60), broker.log() as operator:
        await start(operator)
        await finish(broker)
        async with broker.log("profiler", cache=cache) as service:
            await eventually(lambda: not service.states)
            await start(operator, "two")
            await eventually(lambda: (saved := snapshots.load(cache)) and saved.forgotten)
        await operator.append("one", REOPEN)
        async with broker.log("profiler", cache=cache) as restarted:
            await restarted.until(lambda: restarted.states == operator.states)


async def test_a_revoked_operator_cannot_make_a_finished_campaign_go_on(broker):
    async with broker.log() as operator, broker.log() as former:
        await start(operator)
        await finish(broker)
        root_secret = (broker.home.path / "root.key").read_text().strip()
        revocation = Revocation.issue(root_secret, former.author.identity.certificate.key)
        await operator.append(MEMBERS, e.MemberRevoked(root_key=former.author.identity.root_key, revocation=revocation))
        await former.append("one", REOPEN)
        await former.append("one", e.CampaignSteered(launches=1))
    async with broker.log("profiler") as service:
        assert service.states["one"].result and not service.states["one"].steerings
