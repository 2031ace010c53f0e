"""Servers that are fast for a short while."""

from dataclasses import replace

import pytest

from arbor_cli.view.result import result_lines
from arbor_cli.view.updates import trial_lines
from arbor_schemas.analysis import metrics
from arbor_schemas.measurements import Soak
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


def silent_soak(requests_long):
    """A world in which no text arrives in a candidate's soak, which lasts as long as so many requests."""

    def fault(measurement):
        seconds = requests_long * metrics.latency(measurement.runs[0], "e2e_mean")
        return measurement.model_copy(update={"soak": Soak(seconds=seconds, throughput=(0,))})

    return replace(bursting(1), fault=lambda _, trial: fault if trial.settings and trial.order.soak_seconds else None)


def test_a_soak_that_is_shorter_than_one_request_counts_as_none():
    campaign = simulate(silent_soak(0.5), launches=20)
    state = campaign.state
    assert campaign.handed_back == {"--real": "on", "--burst": "on"}
    assert "It was not run under sustained load." in result_lines(state)
    soaked = next(trial for trial in state.trials if trial.settings and trial.measurement.soak)
    line = next(trial_lines(state, soaked))
    assert "shorter than one request" in line and "of that speed" not in line


def test_a_server_that_hangs_in_its_soak_is_not_handed_back():
    assert simulate(silent_soak(20), launches=20).handed_back == {}
