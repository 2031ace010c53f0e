import pytest

from arbor_profiler.load import prompts
from arbor_profiler.load.warm_up import Costs, needs_another_wave
from arbor_schemas.datasets import Conversation
from arbor_schemas.spec import Workload

CPU = Costs(startup_seconds=1, timed_waves=2)
GPU = Costs(startup_seconds=300, timed_waves=4)


@pytest.mark.parametrize(
    ("seconds", "costs", "another"),
    [([2], CPU, False), ([5], GPU, True), ([5, 4.9], GPU, False), ([7, 5], GPU, True), ([7, 5, 5], GPU, False)],
)
def test_waves_go_on_until_steady_where_the_launch_is_worth_it(seconds, costs, another):
    assert needs_another_wave(seconds, costs) == another


async def test_compiles_at_the_first_long_prompt_and_the_first_full_batch_are_not_timed(bench):
    result = await bench.run(bench.spec("--compile-ms", "800", "--batch", "8"))
    assert max(sample.done - sample.sent for sample in result.runs[0].samples) < 0.8 < result.seconds / 2


async def test_a_slow_servers_warm_up_is_cut_off_within_the_time_to_send(bench):
    spec = bench.spec("--token-ms", "40", "--batch", "8", workload={"requests": 80})
    result = await bench.run(spec, send_seconds=0.4)
    assert (result.failure, result.runs[0].requests) == (None, 8)
    assert not any(sample.error for sample in result.runs[0].samples)


async def test_a_crash_in_the_warm_up_is_reported_with_its_requests(bench):
    command = bench.spec("--compile-ms", "60000").serve.command
    script = '"$@" & until [ -s "$0" ]; do sleep 0.05; done; sleep 1; exit 3'
    journal = str(bench.folder / "journal")
    await bench.run(bench.spec())  # so that a worker is ready
    result = await bench.run(bench.spec(command=("sh", "-c", script, journal, *command, "--journal", journal)))
    assert (result.failure.stage, result.failure.exit_code) == ("load", 3)
    assert [bool(sample.error) for sample in result.runs[0].samples] == [True] * 8


@pytest.mark.parametrize("dataset", [(), [Conversation.from_prompt("one row " * 50)]], ids=["generated", "dataset"])
def test_warm_up_prompts_have_the_workloads_lengths_and_none_of_its_prefixes(dataset):
    workload = Workload(input_tokens=(100, 100), shared_prefix=0 if dataset else 40, requests=1)
    [batch] = prompts.plan(workload, 1, False, dataset)
    alike = prompts.look_alikes(batch.prompts * 2, workload, "1", are_generated=not dataset)
    assert [len(prompt.conversation.text.split()) for prompt in alike] == [100, 100]
    assert prompts.with_overlaps(batch.prompts, alike)[0].shared == 0
