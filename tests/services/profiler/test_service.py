"""The service's shell, on a real nats-server."""

import asyncio

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_profiler import dispatch, service
from arbor_profiler.host import locks
from arbor_schemas import events as e
from arbor_schemas.spec import Budget


async def test_trials_wait_for_the_device_and_end_with_the_budget(bench, nats_server):
    spec = bench.spec().model_copy(update={"budget": Budget(launches=1)})
    with Connector.open(Home.locate().create()) as broker:
        async with broker.log() as operator, broker.log("orchestrator") as boss, broker.log("profiler") as log:
            serving = asyncio.create_task(service.run(log, bench.folder))
            await operator.append("c", e.CampaignStarted(root_key=log.author.identity.root_key, spec=spec, seed=1))
            assert await boss.until(lambda: boss.states and boss.states["c"].survey, 30)
            await boss.append("c", e.WorkClaimed(work="orchestrator"))
            async with locks.hold(["cpu"]):
                for number in range(2):
                    order = e.TrialOrdered(trial=number, node=0, purpose="calibrate", seed=1, seconds=60)
                    assert await boss.append("c", order) is None
                assert not await boss.until(lambda: boss.states["c"].launches, 0.3)
            assert await boss.until(lambda: boss.states["c"].trials[0].measurement, 30)
            state = boss.states["c"]
            assert b"starting" in await boss.artifacts.get(state.trials[0].measurement.log)
            assert not dispatch.owed(state, log.author.process) and not serving.done()
            serving.cancel()
            await asyncio.wait([serving])
