"""Servers that are fast for a short while."""

from dataclasses import replace

import pytest

from arbor_cli.view.result import result_lines
from arbor_schemas.spec import Workload
from arbor_schemas.survey import Hardware
from arbor_schemas.views.campaign_json import campaign_json
from tests.support.sim import simulate
from tests.support.world import World, with_fields

KNOBS = {"--real": ["off", "on"], "--burst": ["off", "on"]}


def bursting(retention):
    def speed(settings):
        return 1.2 ** (settings["--real"] == "on") * 1.5 ** (settings["--burst"] == "on")

    return World(KNOBS, speed, noise=0.005, retention=lambda settings: retention if settings["--burst"] == "on" else 1)


@pytest.mark.parametrize("retention", [0.2 / 1.5, 0.8])
def test_a_change_that_slows_down_under_sustained_load_is_not_handed_back(retention):
    campaign = simulate(bursting(retention), launches=20)
    assert campaign.handed_back == {"--real": "on"}
    assert any(trial.verdict == "harmful" and trial.broken_rules == {"soak"} for trial in campaign.state.trials)


def test_with_time_to_spare_a_gpus_screens_are_soaked_so_that_a_proof_still_fits():
    class OnGpus(World):
        def survey(self):
            return super().survey().model_copy(update={"hardware": Hardware(kind="cuda")})

    world = bursting(0.2)
    slow_soak = with_fields(seconds=300, soak_seconds=240)
    world = OnGpus(**vars(world) | {"fault": lambda _, trial: slow_soak if trial.order.soak_seconds else None})
    campaign = simulate(world, launches=10)
    assert campaign.handed_back == {"--real": "on"}
    assert {trial.order.purpose for trial in campaign.state.trials if trial.verdict == "harmful"} == {"screen"}


def test_a_slowdown_that_the_original_shares_is_not_blamed_on_the_change():
    world = replace(bursting(1), retention=lambda settings: 0.7)
    assert simulate(world, launches=20).handed_back == {"--real": "on", "--burst": "on"}


def test_the_result_says_for_how_long_it_ran():
    world = replace(bursting(1), options={"workload": Workload(concurrency=4, requests=4, soak=90)})
    state = simulate(world, launches=20).state
    assert {trial.order.soak_seconds for trial in state.trials} == {None, 90}
    soak = campaign_json(state, None)["soak"]
    assert soak["ratio"] == pytest.approx(1.8, rel=0.03)
    said = f"It ran under load for {soak['seconds']:.0f}s, and kept 100% of its speed: {soak['ratio']:.2f}x"
    assert any(line.startswith(said) for line in result_lines(state))


def test_a_change_that_wins_only_on_the_ramps_of_the_timed_run_is_not_handed_back():
    world = World(
        {"--draft": ["off", "on"]},
        speed=lambda settings: 1.2 if settings["--draft"] == "on" else 1,
        retention=lambda settings: 1 if settings["--draft"] == "on" else 1.4,
        noise=0.003,
    )
    assert simulate(world, launches=12).handed_back == {}
