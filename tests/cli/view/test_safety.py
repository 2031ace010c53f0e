"""What the result says of accuracy, and the progress of the GPUs."""

from arbor_cli.view import host, result
from arbor_schemas.events import DevicesOffered
from arbor_schemas.probes import Probe
from arbor_schemas.telemetry import GpuStatus
from arbor_schemas.views.campaign_json import campaign_json
from tests.support.sim import simulate
from tests.support.world import World, accuracy_loss

KNOBS = {"--batch": ["1", "8"], "--weights": ["bf16", "fp8"]}


def speed(settings):
    return 1.3 ** (settings["--batch"] == "8") * 1.5 ** (settings["--weights"] == "fp8")


def test_a_gain_that_is_refused_for_accuracy_is_offered_with_its_cost():
    def fault(settings, _):
        return accuracy_loss(kl=0.015, differed=4) if settings["--weights"] == "fp8" else None

    state = simulate(World(KNOBS, speed, fault, noise=0.002), launches=16).state
    lines = result.result_lines(state)
    assert "Accuracy is within the limit: KL 0.001." in lines
    offer = lines[lines.index("Faster, if you accept less accuracy:") + 1]
    assert offer.startswith("  --weights fp8: about 1.")
    assert offer.endswith("at KL 0.015. To allow it: goal: {accuracy: {max_kl: 0.02}}")


def test_a_server_that_answers_at_random_is_said_not_to_be_checked():
    def random_answers(measurement):
        probe = Probe(compared=200, differed=200)
        return measurement.model_copy(update={"probe": probe}) if measurement.probe else measurement

    world = World(
        {"--batch": ["1", "8"]}, lambda s: 1.3 ** (s["--batch"] == "8"), lambda *_: random_answers, noise=0.002
    )
    state = simulate(world, launches=10).state
    assert state.result.node != 0
    assert campaign_json(state, None)["accuracy"]["checked"] is False
    assert any(line.startswith("Accuracy could not be checked") for line in result.result_lines(state))


def test_the_gpus_in_use_and_the_occupied_ones_are_named():
    gpus = tuple(GpuStatus(device=f"GPU-{number}", number=number, occupied=number == 1) for number in range(3))
    line = host.gpu_line(DevicesOffered(devices=("GPU-0", "GPU-2"), gpus=gpus))
    assert line == "Using GPU 0, 2; other programs occupy GPU 1"
