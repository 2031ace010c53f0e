"""Scores a running server on the user's own test: their questions, or their command."""

from collections.abc import Sequence
from dataclasses import replace

from arbor_profiler.accuracy import scoring
from arbor_profiler.errors import Fault
from arbor_profiler.load.answers import choices, text
from arbor_profiler.load.client import Client, Json, pooled
from arbor_profiler.load.generator import request
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import Output, decisive
from arbor_schemas.datasets import Question
from arbor_schemas.measurements import TaskScore
from arbor_schemas.spec import Spec


async def answer(client: Client, spec: Spec, questions: Sequence[Question], concurrency: int) -> TaskScore:
    api, right = spec.workload.api, dict[int, bool]()
    limits: Json = {"max_tokens": spec.goal.accuracy.max_tokens}
    limits |= {"ignore_eos": False} if "ignore_eos" in client.common else {}
    limits |= {"stop": list(scoring.STOP)} if api == "completions" else {}

    async def ask(number: int) -> None:
        pieces: list[str] = []
        path, body = request(api, scoring.prompt(questions[number], api))
        await client.post(path, body | limits, lambda event: pieces.extend(map(text, choices(event))))
        right[number] = scoring.correct(questions[number], "".join(pieces))

    await pooled(ask, range(len(questions)), concurrency)
    answers = "".join(str(int(right[number])) for number in range(len(questions)))
    return TaskScore(score=answers.count("1") / len(answers), answers=answers)


async def run(command: Sequence[str], client: Client, key: str | None, launcher: Launcher) -> TaskScore:
    places = {
        "{url}": client.url,
        "{port}": client.url.split(":")[-1].partition("/")[0],
        "{model}": client.common["model"],
    }
    for name, value in places.items():
        command = [word.replace(name, str(value)) for word in command]
    # The key is always set, so that the user's real one is not sent to the server under test.
    env = {"OPENAI_BASE_URL": f"{client.url}/v1", "OPENAI_API_KEY": key or "none"}
    output = Output(launcher.secrets)
    try:
        await replace(launcher, env=env, output=output).run(command)
        return TaskScore(score=scoring.score(output.text()))
    except (Fault, ValueError) as error:
        raise Fault("error", "; ".join([f"goal.accuracy.command: {error}", *decisive(output.text())[-3:]])) from error
