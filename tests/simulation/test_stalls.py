"""Trials whose every launch stalled the profiler."""

from dataclasses import replace

from arbor_schemas.measurements import Failure, Measurement
from arbor_schemas.telemetry import Telemetry
from arbor_schemas.views.knowledge import experience
from tests.support.sim import simulate, typical_world

VOID = Measurement(
    failure=Failure(stage="load", kind="host", message="Arbor's profiler stood still"),
    telemetry=Telemetry(stalled_seconds=60),
)


def stalling(condition):
    world = typical_world()

    def fault(settings, trial):
        return (lambda _: VOID) if condition(settings, trial) else world.fault(settings, trial)

    return replace(world, fault=fault)


def test_one_bad_spell_counts_against_no_setting():
    campaign = simulate(stalling(lambda _, trial: trial.order.node == 1 and trial.order.purpose == "screen"))
    assert campaign.state.nodes[1].settings["--batch"] == "32"
    assert campaign.handed_back.items() >= {"--batch": "32", "--fused": "on"}.items()


def test_a_setting_that_always_stalls_the_host_is_avoided_and_not_convicted():
    campaign = simulate(stalling(lambda settings, _: settings["--batch"] == "32"))
    state = campaign.state
    stalled = {
        trial.order.node: frozenset(trial.settings.items()) for trial in state.trials if trial.measurement == VOID
    }
    assert len(set(stalled.values())) == len(stalled) > 1  # no configuration is taken up twice
    assert campaign.handed_back.items() >= {"--batch": "16", "--fused": "on"}.items()
    assert ("--batch", "32") not in [(lesson.key, lesson.value) for lesson in experience(state).lessons]
    assert "--batch" not in [condition.key for motion in state.motions for condition in motion.event.region]
