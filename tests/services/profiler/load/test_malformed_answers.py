"""A malformed answer is blamed on the server, and never on the host."""

import json
import math

import pytest

from arbor_critic.root_cause.diagnosis import diagnose
from arbor_profiler.accuracy.predictions import Continuation
from arbor_profiler.load.client import RequestFailed
from arbor_profiler.load.generator import Answer
from arbor_schemas.datasets import Question, Questions
from arbor_schemas.measurements import Measurement

IMPOSSIBLE = ["Infinity", "-Infinity", "NaN", "-1", '"16"', "1e30", "9" * 400, "1.5", "true", "[]"]
AFTER_LOAD = 6  # the warm-up and four requests come first


async def garbled(bench, garble, start, **order):
    spec = bench.spec("--garble", garble, "--garble-from", str(start), workload={"requests": 4})
    result = await bench.run(spec, **order)
    assert Measurement.model_validate_json(result.model_dump_json()) == result  # it can be stored in an event
    return result


def assert_blames_server(result, stage, words):
    assert (result.failure.stage, result.failure.kind) == (stage, "error")
    assert words in result.failure.message
    assert diagnose([result.failure.message], None, False).blame != "host"


@pytest.mark.parametrize("name", ["completion_tokens", "prompt_tokens", "total_tokens", "cached_tokens", "cache_n"])
def test_an_impossible_count_fails_the_request(name):
    for value in IMPOSSIBLE + ["null"] * (name in ("completion_tokens", "prompt_tokens")):
        odd = {name: json.loads(value)}
        event = {"usage": {"completion_tokens": 4, "prompt_tokens_details": odd, **odd}, "timings": odd}
        with pytest.raises(RequestFailed, match=f"bad answer: .*{name} is"):
            Answer()._receive(event)


def test_what_healthy_servers_leave_out_is_no_fault():
    answer = Answer()
    answer._receive({"choices": [{"delta": {"content": None}, "finish_reason": None}], "usage": None})
    answer._receive({"usage": {"completion_tokens": 4.0, "prompt_tokens_details": {"cached_tokens": None}}})
    assert answer.counts == (4, 0, 0)
    logprobs = {"tokens": ["a"], "top_logprobs": [{"a": 0, "b": None, "c": -math.inf}]}
    found = Continuation(prompt="", asked=1).extended({"logprobs": logprobs})
    assert found.positions[0].top == {"a": 1, "b": 0, "c": 0}


async def test_an_infinite_usage_in_the_warm_up_is_blamed_on_the_server(bench):
    assert_blames_server(
        await garbled(bench, "usage.completion_tokens=Infinity", 1), "start", "usage.completion_tokens is inf"
    )


async def test_one_malformed_answer_is_one_failed_request(bench):
    result = await garbled(bench, "usage.prompt_tokens=-Infinity", 5)
    assert result.failure is None and sum(bool(sample.error) for sample in result.runs[0].samples) == 1


@pytest.mark.parametrize(
    ("garble", "words"),
    [
        ("usage.prompt_tokens_details.cached_tokens=1e400", "cached_tokens is inf"),
        ('usage="many"', "usage is 'many', not an object"),
        ("choices=7", "choices is 7, not a list"),
        ("choices.0.text=[1]", "text is [1], not a string"),
        ("choices=" + "[" * 20_000 + "]" * 20_000, "bad answer"),
        ('error={"message": "half \\ud800 a pair"}', "half ? a pair"),
    ],
    ids=lambda value: value[:30],
)
async def test_a_malformed_stream_is_blamed_on_the_server(bench, garble, words):
    assert_blames_server(await garbled(bench, garble, 2), "load", words)


@pytest.mark.parametrize(
    ("garble", "words"),
    [
        ('choices.0.logprobs.top_logprobs.0={"a": NaN}', "a logprob is nan"),
        ('choices.0.logprobs.top_logprobs.0={"a": Infinity}', "a logprob is inf"),
        ('choices.0.logprobs.top_logprobs.0={"a": -Infinity}', "logprob is -inf"),
        ('choices.0.logprobs.top_logprobs.0={"a": -' + "9" * 400 + "}", "bad answer"),
        ("choices.0.logprobs=3", "logprobs is 3"),
        ('choices=["text"]', "not a list of objects"),
    ],
    ids=lambda value: value[:50],
)
async def test_a_malformed_prediction_is_blamed_on_the_server(bench, garble, words):
    assert_blames_server(await garbled(bench, garble, AFTER_LOAD, probe=True), "probe", words)


async def test_half_a_character_does_not_keep_the_reference_from_being_stored(bench):
    result = await garbled(bench, 'choices.0.text="\\ud83d"', AFTER_LOAD, probe=True)
    assert result.failure is None and result.reference in bench.data


@pytest.mark.parametrize(("garble", "words"), [("choices=null", "choices is null"), ("choices.0.text=4", "text is 4")])
async def test_a_malformed_reply_to_a_question_is_blamed_on_the_server(bench, garble, words):
    inputs = {"questions": Questions(rows=(Question(question="What is 2 + 2?", answer="4"),))}
    assert_blames_server(await garbled(bench, garble, AFTER_LOAD, inputs=inputs, thorough=True), "task", words)
