"""Scores a running server on the user's own test: their questions, or their command."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from arbor_profiler.accuracy import questions
from arbor_profiler.accuracy.command_score import parse_score
from arbor_profiler.errors import Fault
from arbor_profiler.load import answers
from arbor_profiler.load.client import Client, Json
from arbor_profiler.load.concurrency import run_in_pool
from arbor_profiler.load.generator import path_and_body
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import error_excerpt
from arbor_schemas.datasets import Question
from arbor_schemas.probes import TaskScore
from arbor_schemas.spec import Spec


async def score_questions(client: Client, spec: Spec, rows: Sequence[Question], concurrency: int) -> TaskScore:
    api = spec.workload.api
    limits: Json = {"max_tokens": spec.goal.accuracy.max_tokens}
    if "ignore_eos" in client.common_fields:
        limits["ignore_eos"] = False
    if api == "completions":
        limits["stop"] = list(questions.STOP)
    correct = [False] * len(rows)

    async def ask(number: int) -> None:
        pieces: list[str] = []

        def receive(event: Json) -> None:
            pieces.extend(answers.text(choice) for choice in answers.choices(event))

        path, body = path_and_body(api, questions.prompt(rows[number], api))
        await client.post(path, body | limits, receive)
        correct[number] = questions.is_correct(rows[number], "".join(pieces))

    await run_in_pool(ask, range(len(rows)), concurrency)
    return TaskScore(score=sum(correct) / len(rows), answers="".join("1" if right else "0" for right in correct))


async def score_by_command(
    command: Sequence[str], client: Client, api_key: str | None, launcher: Launcher
) -> TaskScore:
    placeholders = {"{url}": client.url, "{port}": urlsplit(client.url).port, "{model}": client.common_fields["model"]}
    for placeholder, value in placeholders.items():
        command = [word.replace(placeholder, str(value)) for word in command]
    # The key is always set, so that the user's real one is not sent to the server under test.
    env = {"OPENAI_BASE_URL": f"{client.url}/v1", "OPENAI_API_KEY": api_key or "none"}
    launcher = replace(launcher.with_new_output(), env=env)
    try:
        await launcher.run(command)
        return TaskScore(score=parse_score(launcher.output.text()))
    except (Fault, ValueError) as error:
        last_lines = error_excerpt(launcher.output.text())[-3:]
        raise Fault("error", "; ".join([f"goal.accuracy.command: {error}", *last_lines])) from error
