import pytest

from arbor_schemas.errors import BadInput

COMMAND = "srv --port {port}"
CAPACITY = {"metric": "capacity", "limits": {"ttft_p95": "1s"}}


def knob(count):
    return {"knobs": [{"flag": "--batch", "values": list(range(count))}]}


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        (knob(100_000), r"c.json:1: knobs\[0\].values: has too many values"),
        (knob(20_000), "knobs: their 20,000 values take the settings over 100 kB"),
        ({"workload": {"sweep": list(range(1, 30_000))}}, "workload.sweep: has too many values"),
        ({"workload": {"input_tokens": 10**9}}, "workload.input_tokens: must be at most 16,777,216"),
        ({"workload": {"input_tokens": "1-1000000000"}}, "workload.input_tokens: must be at most"),
        ({"workload": {"output_tokens": 10**9}}, "workload.output_tokens: must be at most"),
        ({"workload": {"input_tokens": 10**6, "requests": 10**5}}, "input_tokens: makes 100,000,000,000 tokens"),
        ({"workload": {"input_tokens": 10**9}, "goal": CAPACITY}, "workload.input_tokens: must be at most"),
        ({"workload": {"concurrency": 10**9}, "goal": CAPACITY}, "workload.concurrency: must be at most 200,000"),
        ({"workload": {"requests": 10**9}, "goal": CAPACITY}, "workload.requests: must be at most 200,000"),
        ({"workload": {"sweep": [10**9]}, "goal": {"metric": "frontier"}}, "workload.sweep: must be at most"),
    ],
)
def test_what_could_never_run_is_refused_by_its_name(paste, sections, message):
    with pytest.raises(BadInput, match=message):
        paste(COMMAND, sections=sections)


def test_a_knob_may_have_as_many_values_as_can_be_stored(paste):
    assert len(paste(COMMAND, sections=knob(13_000)).spec.knobs[0].values) == 13_000


def test_a_prompt_may_fill_the_largest_context(paste):
    workload = paste(COMMAND, sections={"workload": {"input_tokens": 10**7}}).spec.workload
    assert workload.input_tokens == (10**7, 10**7)


def test_a_mere_limit_on_an_answer_may_be_any_size(paste):
    workload = paste(COMMAND, sections={"workload": {"output_tokens": 10**9, "ignore_eos": False}}).spec.workload
    assert workload.output_tokens == (10**9, 10**9)
