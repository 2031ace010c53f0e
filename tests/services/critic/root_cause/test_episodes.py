"""Failures that only make sense across launches."""

import pytest

from arbor_schemas import events as e
from arbor_schemas.measurements import Usage
from arbor_schemas.settings import describe_region
from arbor_schemas.spec import Workload
from arbor_schemas.telemetry import Telemetry
from tests.support.script import add_node, keep, launch
from tests.support.sim import Campaign, simulate
from tests.support.world import World, crash, each_run, each_sample, hang, with_fields

GIB = 1 << 30


def switches(**gains):
    def speed(settings):
        total = 1
        for name, gain in gains.items():
            total *= gain if settings[f"--{name}"] == "on" else 1
        return total

    return World({f"--{name}": ["off", "on"] for name in gains}, speed)


def calibrated(world, launches=80):
    return Campaign(world, launches).run(until=lambda state: sum(t.verdict == "sound" for t in state.trials) == 2)


def screen(campaign, change):
    trial = launch(campaign, add_node(campaign, change), verdict=None)
    campaign.critic()
    node = campaign.state.trials[trial].order.node
    campaign.must("orchestrator", e.NodeClosed(node=node, outcome="crashed", reason="it failed"))


def test_a_shorter_output_makes_a_gain_look_like_a_loss_and_is_measured_again():
    def short(sample):  # prefill is spread over a quarter of the tokens
        return sample._replace(asked=256, tokens=256, chars=1024, done=sample.done / 4 * 1.02 / 0.78)

    world = switches(kernel=1.02)
    world.noise = 0.002
    world.options = {"workload": Workload(concurrency=4, requests=4, output_tokens=(1024, 1024))}
    world.fault = lambda _, trial: each_sample(short) if trial.id == 4 else None
    campaign = simulate(world)
    assert (
        campaign.state.trials[4].review.findings[0].detail
        == "it asked for 256 output tokens, and the workload for 1024"
    )
    assert campaign.handed_back == {"--kernel": "on"}
    assert campaign.state.result.gain.ratio == pytest.approx(1.02, abs=0.01)


def test_hangs_on_different_actions_are_traced_to_a_kept_setting_and_the_actions_are_tried_again():
    world = switches(good=1.2, shaky=1.1, a=1.2, b=1.2)
    world.fault = lambda s, _: hang() if s["--shaky"] == "on" and "on" in (s["--a"], s["--b"]) else None
    campaign = calibrated(world)
    kept = keep(campaign, {"--good": "on", "--shaky": "on"})
    screen(campaign, {"--a": "on"})
    screen(campaign, {"--b": "on"})
    state = campaign.run().state
    assert [(describe_region(m.event.region), m.event.rollback, m.status) for m in state.motions] == [
        ("--shaky = on", kept, "accepted")
    ]
    assert state.nodes[kept].outcome == "rolled_back"
    assert campaign.handed_back == {"--good": "on", "--a": "on", "--b": "on"}


def test_actions_that_hang_by_themselves_do_not_cost_a_keep():
    world = switches(good=1.3, a=1, b=1)
    world.fault = lambda s, _: hang() if "on" in (s["--a"], s["--b"]) else None
    campaign = calibrated(world)
    keep(campaign, {"--good": "on"})
    screen(campaign, {"--a": "on"})
    screen(campaign, {"--b": "on"})
    assert campaign.run().handed_back == {"--good": "on"}
    assert (len(campaign.state.checks), len(campaign.state.motions)) == (1, 0)


def failed_assertion(condition):
    return crash(f'  File "/env/sglang/srt/layers/a.py", line 9, in __init__\n    assert {condition}\nAssertionError')


@pytest.mark.parametrize(
    ("change", "condition", "regions"),
    [
        (["--page-size"], "tokens % page_size == 0", ["--page-size = on"]),
        (["--page-size", "--tp-size", "--good"], "page_size < tp_size", ["--page-size = on and --tp-size = on"]),
        (["--page-size", "--good"], "page_size == 1", []),  # the other change may be part of the conflict
    ],
)
def test_an_assertion_is_blamed_on_the_changed_settings_that_it_names(change, condition, regions):
    world = switches(**{"good": 1.3, "page-size": 1, "tp-size": 1})
    campaign = calibrated(world)
    world.fault = lambda *_: failed_assertion(condition)
    screen(campaign, dict.fromkeys(change, "on"))
    trial = campaign.state.trials[-1]
    assert (trial.verdict, trial.review.diagnosis.blame) == ("crashed", "direction")
    assert [describe_region(motion.event.region) for motion in campaign.state.motions] == regions
    assert not campaign.state.checks


def test_a_disk_that_fills_pauses_the_campaign_before_it_is_full_and_the_pause_is_free():
    world = switches(a=1.2, b=1.2, c=1.2)
    world.fault = lambda _, trial: with_fields(telemetry=Telemetry(disk_free=(18 - 2 * trial.id) * GIB))
    campaign = Campaign(world).run()
    assert campaign.state.paused.reason.startswith(
        "The disk is nearly full: 2048 MiB are left, and each launch takes 2048"
    )
    spent = campaign.state.elapsed
    campaign.now += 1e7
    world.fault = lambda *_: None
    assert not campaign.orchestrator()
    campaign.must("operator", e.CampaignResumed())
    assert campaign.state.elapsed == spent
    assert campaign.run().state.result.gain.low > 1


@pytest.mark.parametrize(
    ("host_fault", "message"),
    [
        (crash("OSError: [Errno 28] No space left on device"), "The disk is full"),
        (crash("RuntimeError: CUDA error: an illegal memory access was encountered"), "illegal memory access"),
        (crash("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"), "out of memory"),
        (each_run(usage=Usage(foreign=1.5, idle=0)), "other programs used 1.5 cores"),
    ],
)
def test_a_failing_host_pauses_the_campaign_and_no_action_is_blamed(host_fault, message):
    world = switches(a=1.2, b=1.2, c=1.2, d=1.2)
    campaign = calibrated(world)
    world.fault = lambda *_: host_fault
    assert message in campaign.run().state.paused.reason
    world.fault = lambda *_: None
    campaign.must("operator", e.CampaignResumed())
    assert campaign.run().handed_back == dict.fromkeys(world.knobs, "on")


def test_a_change_that_only_looks_like_the_hosts_fault_costs_its_node():
    world = switches(good=1.3, draft=1)
    port_taken = crash("OSError: [Errno 98] Address already in use")
    world.fault = lambda s, _: port_taken if s["--draft"] == "on" else None
    assert simulate(world, launches=60).handed_back == {"--good": "on"}


def test_an_unstable_keep_is_rolled_back_though_it_is_faster():
    world = switches(steady=1.3, shaky=1.5)
    campaign = calibrated(world)
    steady = keep(campaign, {"--steady": "on"})
    shaky = keep(campaign, {"--shaky": "on"})
    world.fault = lambda s, _: crash("Fatal Python error: Segmentation fault", "load") if s["--shaky"] == "on" else None
    state = campaign.run().state
    assert (state.result.node, state.nodes[shaky].outcome) == (steady, "rolled_back")
    assert [trial.verdict for trial in state.trials if trial.order.purpose == "reproduce"] == ["crashed"]


@pytest.mark.parametrize("stage", ["start", "load"])
def test_a_launch_that_outlasts_its_time_limit_is_a_hang_and_costs_one_node(stage):
    world = switches(good=1.3, stuck=1)
    world.fault = lambda s, _: crash("the trial's time ran out", stage, "budget") if s["--stuck"] == "on" else None
    campaign = simulate(world)
    assert campaign.handed_back == {"--good": "on"}
    assert {rule for trial in campaign.state.trials for rule in trial.broken_rules} == {"hang"}


def test_a_stray_crash_that_does_not_reproduce_costs_no_result():
    world = switches(good=1.4)
    campaign = Campaign(world).run(until=lambda state: any(c.purpose == "final" for c in state.comparisons))
    stray = len(campaign.state.trials)
    world.fault = lambda _, trial: crash("Segmentation fault") if trial.id == stray else None
    assert campaign.run().handed_back == {"--good": "on"}
    assert [motion.status for motion in campaign.state.motions] == ["lapsed"]
