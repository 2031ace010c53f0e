"""The service's shell, on a real nats-server."""

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_common.app import Settings
from arbor_profiler import dispatch, service
from arbor_profiler.host import locks, occupancy
from arbor_schemas import events as e
from arbor_schemas.spec import Budget
from tests.services.profiler import nvml
from tests.support.services import serving


async def test_trials_wait_for_the_device_and_end_with_the_budget(bench, nats_server):
    spec = bench.spec().model_copy(update={"budget": Budget(launches=1)})
    with Connector.open(Home.locate().create()) as broker:
        app = service.create_app(Settings(broker.credentials("profiler")), bench.folder)
        async with broker.log() as operator, broker.log("orchestrator") as orchestrator, serving(app) as log:
            await operator.append("c", e.CampaignStarted(root_key=log.author.identity.root_key, spec=spec, seed=1))
            assert await orchestrator.until(lambda: orchestrator.states and orchestrator.states["c"].survey, 30)
            await orchestrator.append("c", e.WorkClaimed(work="orchestrator"))
            async with locks.hold(["cpu"]):
                for number in range(2):
                    order = e.TrialOrdered(trial=number, node=0, purpose="calibrate", seed=1, seconds=60)
                    assert await orchestrator.append("c", order) is None
                assert not await orchestrator.until(lambda: orchestrator.states["c"].launches, 0.3)
            assert await orchestrator.until(lambda: orchestrator.states["c"].trials[0].measurement, 30)
            state = orchestrator.states["c"]
            assert b"starting" in await orchestrator.artifacts.get(state.trials[0].measurement.log)
            assert not dispatch.claimable_work(state, log.author.process) and await app.is_healthy()


async def test_waiting_for_a_colleague_costs_no_launch(bench, nats_server, monkeypatch):
    monkeypatch.setattr(occupancy, "POLL_INTERVAL", 0.05)
    host = nvml.install(monkeypatch, [nvml.Device("GPU-0"), nvml.Device("GPU-1", used=70_000)])
    with Connector.open(Home.locate().create()) as broker:
        app = service.create_app(Settings(broker.credentials("profiler")), bench.folder)
        async with broker.log() as operator, broker.log("orchestrator") as orchestrator, serving(app) as log:
            started = e.CampaignStarted(root_key=log.author.identity.root_key, spec=bench.spec(), seed=1)
            await operator.append("c", started)
            assert await orchestrator.until(lambda: orchestrator.states and orchestrator.states["c"].offered, 30)
            await orchestrator.append("c", e.WorkClaimed(work="orchestrator"))
            host[0].used = 70_000
            await orchestrator.append("c", e.TrialOrdered(trial=0, node=0, purpose="calibrate", seed=1, seconds=60))
            assert await orchestrator.until(lambda: not orchestrator.states["c"].offered, 30)
            assert orchestrator.states["c"].launches == 0
            host[1].used = 0
            assert await orchestrator.until(lambda: orchestrator.states["c"].trials[0].measurement, 30)
            trial = orchestrator.states["c"].trials[0]
            assert (trial.devices, trial.measurement.failure) == (("GPU-1",), None)
