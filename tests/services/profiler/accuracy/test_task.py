import sys

import pytest

from arbor_schemas.datasets import Conversation, Prompts, Question, Questions
from arbor_schemas.spec import Accuracy, Goal

ROWS = tuple(Conversation.from_prompt(f"Tell me about the number {number} please") for number in range(10))


def with_accuracy(spec, **fields):
    return spec.model_copy(update={"goal": Goal(accuracy=Accuracy(**fields))})


@pytest.mark.parametrize("api", ["completions", "chat"])
async def test_the_users_prompts_are_served_and_their_questions_scored(bench, api):
    spec = with_accuracy(bench.spec(workload={"api": api, "requests": 8}), max_tokens=4)
    questions = Questions(rows=(Question(question="What is 2 + 2?", answer="4"),) * 3)
    result = await bench.run(spec, inputs={"prompts": Prompts(rows=ROWS), "questions": questions}, thorough=True)
    assert {sample.prompt_tokens for sample in result.runs[0].samples} == {7}
    assert (result.failure, result.task.answers, result.task.score) == (None, "000", 0)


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
