"""Simulated campaigns on GPUs that colleagues use too."""

import pytest

from arbor_schemas.measurements import Failure
from arbor_schemas.telemetry import Telemetry
from tests.support.sim import simulate
from tests.support.world import World, with_fields

CRASH = Failure(stage="start", kind="host", message="another program came onto the GPU, and the server exited")


@pytest.mark.parametrize("failure", [None, CRASH])
def test_a_colleagues_arrival_spoils_the_launch_and_not_the_change(failure):
    intrusion = with_fields(telemetry=Telemetry(gpu_intruded=True), failure=failure)
    world = World({"--real": ["off", "on"]}, lambda s: 1.4 ** (s["--real"] == "on"))
    world.fault = lambda _, trial: intrusion if trial.id == 2 else None
    campaign = simulate(world)
    assert campaign.state.trials[2].verdict == "faulty" and not campaign.state.checks
    assert campaign.handed_back == {"--real": "on"}
