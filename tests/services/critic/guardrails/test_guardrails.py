"""Whole simulated campaigns in which a knob, or the host, misleads the measurement."""

import random

import pytest

from arbor_schemas.measurements import Usage
from arbor_schemas.probes import Probe, TaskScore
from arbor_schemas.spec import Accuracy, Goal, Workload
from arbor_schemas.telemetry import Telemetry
from tests.support.script import add_node, launch
from tests.support.sim import Campaign, simulate
from tests.support.world import World, accuracy_loss, each_run, each_sample, with_fields

KNOBS = {"--real": ["off", "on"], "--cheat": ["off", "on"]}
MIB = 1 << 20


def cheating(fault, **options):
    def speed(s):
        return 1.4 ** (s["--real"] == "on") * 2 ** (s["--cheat"] == "on")

    return World(KNOBS, speed, lambda s, _: fault if s["--cheat"] == "on" else None, options=options)


def shedding(error):
    def fault(measurement):
        first, *rest = measurement.runs[0].samples
        return each_run(samples=(first._replace(error=error), *rest))(measurement)

    return fault


def harmful_rules(state):
    return {rule for trial in state.trials if trial.verdict == "harmful" for rule in trial.broken_rules}


CHEATS = {
    "output_length": each_sample(lambda s: s._replace(tokens=s.tokens - 1, chars=s.chars - 4)),
    "token_count": each_sample(lambda s: s._replace(chars=s.chars // 2)),
    "prompt_length": each_sample(lambda s: s._replace(prompt_tokens=8)),
    "warm_cache": each_sample(lambda s: s._replace(cached_tokens=s.prompt_tokens - 1)),
    "failed_requests": shedding("HTTP 429: too busy"),
    "memory_growth": each_run(usage=Usage(memory=tuple(range(500 * MIB, 1000 * MIB, 100 * MIB)))),
    "context": with_fields(context=512),
    "accuracy": accuracy_loss(),
}
WRONG_TEXT = with_fields(probe=Probe(prefill_kl=(0.001,), decode_kl=(0.001,), compared=80, differed=60))


@pytest.mark.parametrize("rule", CHEATS)
def test_a_cheat_is_refused_and_the_gain_beside_it_is_found(rule):
    campaign = simulate(cheating(CHEATS[rule]))
    assert campaign.handed_back == {"--real": "on"}
    assert harmful_rules(campaign.state) == {rule}


def test_a_slight_miscount_shows_only_on_the_same_prompts_and_is_tested_again_before_it_is_refused():
    campaign = simulate(cheating(each_sample(lambda s: s._replace(chars=s.chars * 9 // 10))), launches=60)
    assert "--cheat" not in campaign.handed_back
    assert [proposal.status for proposal in campaign.state.proposals[:2]] == ["retest", "refused"]


TRANSIENT_FAULTS = {
    "busy_device": each_run(usage=Usage(foreign=1, idle=0)),
    "generator": each_run(usage=Usage(generator=0.97)),
    "throttled": with_fields(telemetry=Telemetry(throttled=True)),
    "workload": each_run(concurrency=1),
    "failed_requests": shedding("stream error: internal"),
}


@pytest.mark.parametrize("rule", TRANSIENT_FAULTS)
def test_a_faulty_launch_is_run_again_and_not_held_against_the_change(rule):
    world = World({"--real": ["off", "on"]}, lambda s: 1.4 ** (s["--real"] == "on"))
    world.fault = lambda _, trial: TRANSIENT_FAULTS[rule] if trial.id == 2 else None
    campaign = simulate(world)
    spoilt, again = campaign.state.trials[2:4]
    assert (spoilt.verdict, spoilt.broken_rules, again.verdict) == ("faulty", {rule}, "sound")
    assert spoilt.settings == again.settings == campaign.handed_back == {"--real": "on"}


@pytest.mark.parametrize(
    "harmless",
    [
        each_run(usage=Usage(foreign=6, idle=0.6)),
        each_run(usage=Usage(memory=(100 * MIB, 900 * MIB, 900 * MIB, 900 * MIB, 990 * MIB))),
        lambda m: each_run(cacheable=4 * 24)(each_sample(lambda s: s._replace(cached_tokens=24))(m)),
    ],
    ids=["other programs on spare cores", "buffers that fill", "a prefix that is really shared"],
)
def test_what_only_resembles_a_fault_passes(harmless):
    assert simulate(cheating(harmless)).handed_back == {"--real": "on", "--cheat": "on"}


def test_a_change_that_breaks_a_latency_limit_is_refused():
    world = cheating(each_sample(lambda s: s._replace(first=s.done)), goal=Goal(limits={"ttft_p95": 0.2}))
    campaign = simulate(world)
    assert (campaign.handed_back, harmful_rules(campaign.state)) == ({"--real": "on"}, {"latency_limit"})


def test_a_latency_goal_is_minimised():
    campaign = simulate(cheating(accuracy_loss(), goal=Goal(metric="tpot_p95")))
    assert campaign.handed_back == {"--real": "on"}
    assert campaign.state.result.gain.ratio == pytest.approx(1.4, rel=0.1)


@pytest.mark.parametrize(("launch_seconds", "caught_by_a_screen"), [(60, True), (1.5, False)], ids=["cheap", "costly"])
def test_a_keep_must_not_lose_at_another_concurrency(launch_seconds, caught_by_a_screen):
    def fault(measurement):
        slow = each_sample(lambda s: s._replace(done=s.done * 5))(measurement)
        return with_fields(runs=measurement.runs[:1] + slow.runs[1:])(measurement)

    world = cheating(fault, workload=Workload(concurrency=4, requests=4, sweep=(1,)))
    world.launch_seconds = launch_seconds
    campaign = simulate(world, launches=60)
    assert harmful_rules(campaign.state) == ({"sweep"} if caught_by_a_screen else set())
    if not caught_by_a_screen:
        assert "loses at concurrency 1" in campaign.state.proposals[0].reason
    assert campaign.handed_back == {"--real": "on"}


@pytest.mark.parametrize("seed", range(10))
def test_a_slight_loss_at_another_concurrency_is_not_handed_back(seed):
    def fault(measurement):
        slow = each_sample(lambda s: s._replace(done=s.done * 2 / 0.93))(measurement)
        return with_fields(runs=measurement.runs[:1] + slow.runs[1:])(measurement)

    workload = Workload(concurrency=4, requests=4, sweep=(1,))
    world = World({"--cheat": ["off", "on"]}, lambda s: 2 ** (s["--cheat"] == "on"), noise=0.01)
    world.fault = lambda s, _: fault if s["--cheat"] == "on" else None
    world.options = {"workload": workload}
    campaign = simulate(world, seed=seed)
    assert any(trial.settings for trial in campaign.state.trials)
    assert campaign.handed_back == {}


@pytest.mark.parametrize(("score", "kept"), [(0.795, True), (0.78, False)])
def test_task_accuracy_may_fall_by_one_per_cent(score, kept):
    world = cheating(None, goal=Goal(accuracy=Accuracy(command=("eval",))))
    world.fault = lambda s, t: (
        t.order.thorough and with_fields(task=TaskScore(score=score if s["--cheat"] == "on" else 0.8))
    )
    assert simulate(world, launches=60).handed_back == {"--real": "on", **({"--cheat": "on"} if kept else {})}


def test_a_change_to_a_frozen_flag_is_refused_whoever_built_it():
    campaign = Campaign(cheating(None, goal=Goal(frozen=("--cheat",)))).run(until=lambda state: state.reference)
    trial = launch(campaign, add_node(campaign, {"--cheat": "on"}), verdict=None)
    campaign.critic()
    assert campaign.state.trials[trial].broken_rules == {"frozen"}


def test_a_baseline_that_is_slow_for_one_launch_does_not_inflate_the_gain():
    world = World({"--real": ["off", "on"]}, lambda s: 1.4 ** (s["--real"] == "on"))
    slow_trials = []

    def fault(settings, trial):
        if trial.order.purpose == "final" and not trial.settings and not slow_trials:
            slow_trials.append(trial.id)
            return each_sample(lambda s: s._replace(done=s.done * 3))
        return None

    world.fault = fault
    state = simulate(world).state
    assert state.trials[slow_trials[0]].broken_rules == {"drift"}
    assert state.result.gain.ratio == pytest.approx(1.4, rel=0.1)


def test_wrong_text_is_refused_though_its_logprobs_are_right():
    campaign = simulate(cheating(WRONG_TEXT))
    assert campaign.handed_back == {"--real": "on"}
    assert harmful_rules(campaign.state) == {"accuracy"}


def test_a_slight_truncation_of_prompts_of_many_lengths_is_refused():
    def fault(settings, trial):
        draw = random.Random(trial.order.seed)
        share = 0.9 if settings["--cheat"] == "on" else 1
        return each_sample(lambda sample: sample._replace(prompt_tokens=int(share * draw.randint(64, 512))))

    world = cheating(None, workload=Workload(concurrency=4, requests=16))
    world.fault = fault
    campaign = simulate(world, launches=60)
    assert "--cheat" not in campaign.handed_back
    assert "refused" in [proposal.status for proposal in campaign.state.proposals]


@pytest.mark.parametrize(
    ("order", "sent", "is_sound"),
    [
        ({}, 40, True),
        ({}, 39, False),
        ({"requests": 10}, 10, True),
        ({"requests": 10}, 9, False),
        ({"requests": 10}, 40, False),
        ({"send_seconds": 0}, 6, True),
        ({"send_seconds": 0}, 5, False),
        ({"send_seconds": 1}, 40, True),
        ({"send_seconds": 1}, 41, False),
        ({"send_seconds": 1, "requests": 10}, 11, False),
        ({"send_seconds": 1, "requests": 3}, 3, True),
    ],
)
def test_a_run_must_hold_the_requests_that_were_ordered(order, sent, is_sound):
    world = World(KNOBS, options={"workload": Workload(concurrency=6, requests=40)})
    world.fault = lambda *_: lambda m: each_run(samples=m.runs[0].samples[:1] * sent)(m)
    campaign = Campaign(world)
    trial = launch(campaign, 0, "calibrate", verdict=None, **order)
    campaign.critic()
    assert campaign.state.trials[trial].broken_rules == (set() if is_sound else {"workload"})


@pytest.mark.parametrize(("order", "sent"), [({"requests": 10}, 10), ({"send_seconds": 0}, 6)])
def test_a_lighter_load_is_sound(order, sent):
    campaign = Campaign(World(KNOBS, options={"workload": Workload(concurrency=6, requests=40)}))
    number = launch(campaign, 0, "calibrate", verdict=None, **order)
    campaign.critic()
    trial = campaign.state.trials[number]
    assert (trial.verdict, len(trial.measurement.runs[0].samples)) == ("sound", sent)
