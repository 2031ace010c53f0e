"""Claims on work, on a real nats-server."""

import asyncio

from arbor_common import claims
from arbor_schemas import events as e
from tests.eventstore.test_log import start
from tests.support.services import idle_app, serving


async def test_a_seat_is_taken_over_only_once_its_holder_is_gone(broker, monkeypatch):
    monkeypatch.setattr(claims, "_CHECK_INTERVAL", 0.05)
    async with broker.log() as operator, broker.log("critic") as second:
        await start(operator)
        async with serving(idle_app(broker.credentials("critic"))) as first:
            assert await claims.claim(first, "one", "critic")
            assert await second.until(lambda: second.states and second.states["one"].claims, timeout=10)
            assert not await claims.claim(second, "one", "critic")
        assert await claims.claim(second, "one", "critic")


async def test_work_is_reported_once_done_and_cancelled_once_lost(broker):
    async def endless(state):
        await asyncio.Event().wait()

    async def survey(state):
        return e.HostSurveyed(error="no devices")

    async with broker.log() as operator, broker.log("profiler") as slow, broker.log("profiler") as quick:
        await start(operator)
        await slow.until(lambda: slow.states)
        working = asyncio.create_task(claims.claim_and_run(slow, "one", "survey", endless))
        await quick.until(lambda: quick.states and quick.states["one"].claims)
        await quick.append("one", e.WorkClaimed(work="survey", replaces=2))
        await asyncio.wait_for(working, 10)
        await claims.claim_and_run(quick, "one", "survey", survey)
        assert quick.states["one"].surveyed.error == "no devices"
        assert not quick.ledgers["one"].voids
