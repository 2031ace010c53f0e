"""A user's own prompts and tests of accuracy, and what is noted of the host meanwhile."""

import sys

import pytest

from arbor_profiler.host.hardware import Gpu
from arbor_profiler.host.sensors import Reading
from arbor_profiler.host.telemetry import Watch
from arbor_profiler.load import prompts
from arbor_schemas.analysis import metrics
from arbor_schemas.datasets import Conversation, Prompts, Question, Questions
from arbor_schemas.spec import Accuracy, Goal, Workload

ROWS = tuple(Conversation.of(f"Tell me about the number {number} please") for number in range(10))


def with_accuracy(spec, **fields):
    return spec.model_copy(update={"goal": Goal(accuracy=Accuracy(**fields))})


def test_no_prompt_of_a_dataset_is_sent_twice_in_a_launch_even_when_they_run_out():
    batches = prompts.plan(Workload(requests=8, sweep=(1, 2)), 1, True, ROWS)
    sent = [prompt.conversation for batch in batches for prompt in batch.prompts]
    assert set(sent[:10]) == set(ROWS) and len(set(sent)) == 24
    assert all(0.6 < prompt.shared < 0.9 for prompt in batches[0].prompts)


@pytest.mark.parametrize("api", ["completions", "chat"])
async def test_the_users_prompts_are_served_and_their_questions_scored(bench, api):
    spec = with_accuracy(bench.spec(workload={"api": api, "requests": 8}), max_tokens=4)
    questions = Questions(rows=(Question(question="What is 2 + 2?", answer="4"),) * 3)
    result = await bench.run(spec, inputs={"prompts": Prompts(rows=ROWS), "questions": questions}, thorough=True)
    assert {sample.prompt_tokens for sample in result.runs[0].samples} == {7}
    assert (result.failure, result.task.answers, result.task.score) == (None, "000", 0)


async def test_a_shared_prefix_counts_as_cacheable(bench):
    plain, shared = [(await bench.run(bench.spec(workload={"shared_prefix": n}))).runs[0] for n in (0, 16)]
    assert plain.cacheable < 16 * 2 and 16 * 12 < shared.cacheable < 16 * 20


async def test_an_accuracy_command_reaches_the_server_and_prints_the_score(bench):
    ask = "import json, sys, urllib.request as u; o = u.build_opener(u.ProxyHandler({}))"
    ask += "; print('accuracy:', len(json.load(o.open(sys.argv[1]))['data']) / 4)"
    scored = await bench.run(
        with_accuracy(bench.spec(), command=(sys.executable, "-c", ask, "{url}/v1/models")), thorough=True
    )
    silent = await bench.run(
        with_accuracy(bench.spec(), command=(sys.executable, "-c", "print('done in 3s')")), thorough=True
    )
    assert scored.task.score == 0.25
    assert silent.failure.stage == "task" and "goal.accuracy.command" in silent.failure.message


async def test_a_run_notes_who_used_the_host(bench):
    idle = (await bench.run(bench.spec("--token-ms", "10"))).runs[0].usage
    assert 0 < idle.generator < 0.5 and idle.foreign is not None and len(idle.memory) == 5


async def test_a_gpu_is_watched_before_and_during_the_launch(tmp_path):
    readings = iter(
        [Reading(busy=0.9), Reading(used=20), Reading(used=90, temperature=88, throttled=True), Reading(ecc_errors=2)]
    )
    watch = Watch([Gpu("cuda", 0, "GPU-0", "", 100, "")], [lambda: next(readings)], tmp_path / "absent")
    await watch.before_launch()
    assert watch.under_load() == 90
    seen = watch.report()
    assert (seen.gpu_busy, seen.gpu_taken, seen.temperature, seen.throttled, seen.ecc_errors) == (0, 0.2, 88, True, 2)


async def test_tokens_are_not_counted_by_chunk_and_holding_them_back_does_not_shorten_tpot(bench):
    for chunk in "8", "32":
        spec = bench.spec("--token-ms", "2", "--batch", "8", "--chunk", chunk, workload={"output_tokens": (32, 32)})
        run = (await bench.run(spec)).runs[0]
        assert {sample.tokens for sample in run.samples} == {32}
        assert metrics.latency(run, "tpot_mean") > 0.001  # the server sleeps for twice that


def test_a_server_that_replays_answers_never_sees_a_prompt_again():
    batches = [batch for seed in range(20) for batch in prompts.plan(Workload(sweep=(1, 16)), seed, True)]
    sent = [prompt.conversation for batch in batches for prompt in batch.prompts]
    assert len(set(sent)) == len(sent)


def test_prompts_that_may_not_fit_the_context_are_left_out():
    assert prompts.fitting((Conversation.of("word " * 900), *ROWS), 1000) == ROWS
