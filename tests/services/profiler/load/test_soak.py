from itertools import islice

import pytest

from arbor_profiler.load import prompts
from arbor_profiler.load.soak import window_throughputs
from arbor_schemas.datasets import Conversation
from arbor_schemas.measurements import Sample
from arbor_schemas.spec import Workload


def test_waves_of_requests_do_not_show_in_the_windows():
    """A wave takes 7 s: 4 of prefill, and 3 in which 700 tokens of 4 characters arrive."""
    arrivals = [(second, 2800 * (second // 7 + max(0, second % 7 - 4) / 3)) for second in range(1, 101)]
    windows = window_throughputs(arrivals, [Sample(0, 4, 7, 100, 100, 400, 32)], seconds=100)
    assert windows == pytest.approx([100] * 6)


def test_tokens_without_text_count_when_their_request_ends():
    completed = [Sample(second, None, second + 1, 10, 10, 0, 32) for second in range(13)]
    assert window_throughputs([(13, 0)], completed, seconds=13) == pytest.approx([10] * 6)


def test_a_soak_takes_a_datasets_unused_rows_and_then_changes_their_openings():
    rows = [Conversation.from_prompt(f"Row {number}") for number in range(20)]
    [timed] = prompts.plan(Workload(), 1, False, rows)
    soak = list(islice(prompts.endless(Workload(), 1, rows, rows_used=16), 30))
    assert {prompt.conversation for prompt in timed.prompts + soak[:4]} == set(rows)
    assert len({prompt.conversation for prompt in timed.prompts + soak}) == 46


async def test_a_soak_goes_on_until_the_cache_is_full_and_shows_a_server_that_slows_down(bench):
    journal = bench.folder / "journal"
    flags = ("--token-ms", "4", "--batch", "8", "--slow-after", "4500", "--cache-tokens", "3000")
    result = await bench.run(bench.spec(*flags, "--journal", str(journal)), soak_seconds=0.2, max_soak_seconds=60)
    soak = result.soak
    assert (result.failure, soak.cache_filled, soak.failed, len(result.runs)) == (None, True, 0, 1)
    assert soak.requests * 48 > 3000 and soak.seconds <= result.soak_seconds < 60
    assert soak.throughput[-1] < max(soak.throughput)
    sent = journal.read_text().splitlines()
    assert len(set(sent)) == len(sent)


@pytest.mark.parametrize(("flags", "filled"), [((), None), (("--cache-tokens", "999999999"), False)])
async def test_a_soak_ends_at_its_limit_and_counts_failures(bench, flags, filled):
    spec = bench.spec("--mode", "shed", *flags, workload={"rate": 100})
    soak = (await bench.run(spec, soak_seconds=0.2, max_soak_seconds=0.4)).soak
    assert soak.cache_filled is filled and soak.seconds >= (0.2 if filled is None else 0.4)
    assert 0 < soak.failed < soak.requests / 2


async def test_a_crash_in_the_soak_fails_the_trial(bench):
    result = await bench.run(bench.spec("--crash-at", "40"), soak_seconds=60)
    assert (result.failure.stage, result.failure.kind, result.runs[0].requests) == ("load", "exit", 16)
