"""Less work that a mean, or a test against chance, would let through."""

import random
from types import SimpleNamespace

import pytest

from arbor_critic.guardrails import server
from arbor_critic.guardrails.answer_lengths import explained_gain, explained_limits
from arbor_critic.guardrails.same_work import work_differences
from arbor_schemas.analysis import loads, metrics
from arbor_schemas.events import Gain
from arbor_schemas.measurements import Measurement, Run, Sample
from arbor_schemas.spec import Goal, Workload
from tests.support import load_points
from tests.support.sim import simulate
from tests.support.world import World

LENGTHS = random.Random(1).choices(range(40, 800), k=16)


def run(length=1.0, tpot=0.01, **fields):
    tokens = [round(length * each) for each in LENGTHS]
    samples = tuple(Sample(n, n + 0.02, n + 0.02 + tpot * t, 1024, t, 4 * t, 32) for n, t in enumerate(tokens))
    return Run(**{"concurrency": 4, "prompts": "", "samples": samples, "natural_ends": True} | fields)


def trial(main, *others, ordered=()):
    measurement = Measurement(runs=(main,), other_points=others)
    return SimpleNamespace(measurement=measurement, order=SimpleNamespace(loads=ordered))


def objection(goal, new, old):
    ratio = metrics.score(new.measurement, goal) / metrics.score(old.measurement, goal)
    assert not 0.96 < ratio < 1.04
    return explained_gain(goal, [(new, old)], Gain(ratio=ratio, low=0.97 * ratio, high=1.03 * ratio))


@pytest.mark.parametrize(
    "goal",
    [Goal(metric="e2e_mean"), Goal(metric="e2e_p95"), Goal(metric="goodput", limits={"e2e_p95": 6})],
    ids=lambda goal: goal.metric,
)
def test_a_gain_counts_only_beyond_what_shorter_answers_give(goal):
    assert objection(goal, trial(run(0.75)), trial(run()))
    assert not objection(goal, trial(run(0.75, tpot=0.004)), trial(run()))


def test_a_loss_from_longer_answers_is_no_gain_for_the_other_arm():
    assert "the original's answers" in objection(Goal(metric="e2e_mean"), trial(run()), trial(run(0.75)))


def test_longer_answers_explain_throughput_at_a_rate_but_hardly_at_a_concurrency():
    assert objection(Goal(), trial(run(1.25, 0.008, concurrency=None)), trial(run(concurrency=None)))
    assert not objection(Goal(), trial(run(1.25, 0.008)), trial(run()))


def test_a_capacity_under_an_end_to_end_limit_is_not_raised_by_shorter_answers():
    goal = Goal(metric="capacity", limits={"e2e_mean": 1.5 * metrics.latency(run(), "e2e_mean")})

    def launch(length, speed):
        def measure(load):
            return run(length, load_points.true_tpot(load, speed), concurrency=round(load), steady=True)

        points = load_points.search(measure, goal.limits, 8)
        main = loads.main_point(points, goal)
        return trial(main, *(point for point in points if point is not main))

    assert objection(goal, launch(0.75, 1), launch(1, 1))
    assert not objection(goal, launch(0.97, 1.3), launch(1, 1))


def test_shorter_answers_explain_a_frontier_at_a_rate_since_they_make_smaller_batches():
    goal = Goal(metric="frontier")
    at_rate = {"concurrency": None, "rate": 4, "steady": True}
    original = trial(run(**at_rate))
    assert objection(goal, trial(run(0.88, 0.0092, **at_rate)), original)
    assert not objection(goal, trial(run(0.88, 0.007, **at_rate)), original)
    assert not objection(goal, trial(run(0.88, 0.0092, steady=True)), trial(run(steady=True)))


def test_a_limit_is_not_met_by_shorter_answers():
    goal = Goal(limits={"e2e_mean": metrics.latency(run(), "e2e_mean")})
    assert list(explained_limits(goal, [(trial(run(0.75, tpot=0.012)), trial(run()))]))
    assert not list(explained_limits(goal, [(trial(run(0.75)), trial(run(tpot=0.011)))]))


def test_a_campaign_keeps_no_change_that_only_shortens_some_answers():
    def fault(settings, _):
        def answers(measurement):
            [timed] = measurement.runs
            samples = list(timed.samples)
            if settings["--terse"] == "on":
                samples[0] = samples[0]._replace(tokens=1, chars=4, done=samples[0].done / 16, first=0)
            natural = timed.model_copy(update={"samples": tuple(samples), "natural_ends": True})
            return measurement.model_copy(update={"runs": (natural,)})

        return answers

    options = {"goal": Goal(metric="e2e_mean"), "workload": Workload(concurrency=4, requests=8)}
    campaign = simulate(World({"--terse": ["off", "on"]}, fault=fault, noise=0.003, options=options))
    assert not campaign.handed_back
    assert "could alone give" in campaign.state.proposals[0].reason


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        ("output_length", {"tokens": 15, "chars": 60}),
        ("prompt_length", {"prompt_tokens": 24}),
        ("warm_cache", {"cached_tokens": 16}),
    ],
)
def test_a_frontier_is_checked_at_each_of_its_loads(rule, change):
    ordered = [2**power for power in range(10)]
    *points, last = (load_points.point(load, 0.01) for load in ordered)
    cheated = last.model_copy(update={"samples": tuple(sample._replace(**change) for sample in last.samples)})
    new, old = trial(*points, cheated, ordered=ordered), trial(*points, last, ordered=ordered)
    state = SimpleNamespace(spec=SimpleNamespace(goal=Goal(metric="frontier")))
    [finding] = [*work_differences([new], [old]), *server.warm_cache(state, new, new.measurement)]
    assert finding.rule == rule and finding.detail.startswith("at a load of 512")
