"""The answer for a shell: a script that starts the server, and the flags and variables that changed."""

from collections.abc import Iterator
from pathlib import Path

from arbor_cli.printable import escape_unprintable
from arbor_cli.recipe import arguments, paths
from arbor_cli.recipe.answers import Answer
from arbor_cli.recipe.base import Options, Recipe, comments
from arbor_cli.view import wording
from arbor_cli.view.shell import quote_words


def shell(answer: Answer, options: Options) -> Recipe:
    notes = (*answer.notes(), *_gpu_notes(answer))
    command = arguments.split(answer.command.words, answer.survey)
    variables = [quote_words([f"{name}={value}"]) for name, value in answer.command.env.items()]
    lines = [quote_words(command.program), *(quote_words(argument.words) for argument in command.arguments)]
    lines = ["env", *variables, *lines] if variables else lines
    folder = [f"cd {quote_words([answer.serve.cwd])}"] if _needs_folder(answer, command) else []
    body = "\n".join(["set -e", *folder, "exec " + " \\\n  ".join(lines)])
    return Recipe(answer.title, f"#!/usr/bin/env bash\n{comments([answer.title, *notes])}{body}\n", notes)


def flags(answer: Answer, options: Options) -> Recipe:
    notes = tuple(answer.notes())
    lines = [*_changed_variables(answer), *_changed_arguments(answer)]
    return Recipe(answer.title, comments([answer.title, *notes]) + "".join(f"{line}\n" for line in lines), notes)


def _gpu_notes(answer: Answer) -> Iterator[str]:
    """llama.cpp, for one, spreads over every GPU that it sees."""
    hardware = answer.survey.hardware
    sets_its_own_count = answer.survey.engine in ("vllm", "sglang")
    if hardware.kind != "cpu" and not sets_its_own_count:
        yield f"It was measured on {wording.count(answer.devices, 'GPU')} ({hardware.name}); let it see just as many."


def _needs_folder(answer: Answer, command: arguments.ServerCommand) -> bool:
    """A program that Arbor does not know may read anything from its folder."""
    if answer.serve.cwd == ".":
        return False
    if not arguments.shows_all_arguments(command.words, answer.survey):
        return True
    texts = [*command.program, *answer.command.env.values(), *paths.values_of(command.arguments)]
    return any(paths.is_path(text, answer.serve.cwd) and not Path(text).is_absolute() for text in texts)


def _changed_variables(answer: Answer) -> Iterator[str]:
    before = answer.original.env
    for name, value in answer.command.env.items():
        if before.get(name) != value:
            yield _with_remark(
                quote_words([f"{name}={value}"]), f"was {before[name]}" if name in before else "a new variable"
            )


def _changed_arguments(answer: Answer) -> Iterator[str]:
    """As the engine spells them. The original's words stand in a comment, so that each line can be pasted."""
    survey = answer.survey
    before = arguments.split(answer.original.words, survey)
    after = arguments.split(answer.command.words, survey)
    for new in after.arguments:
        if new not in before.arguments:
            old = before.find(new.name)
            in_force = survey.settings.get(new.name)
            remark = f"was {in_force}" if isinstance(in_force, str) else "new"
            yield _with_remark(quote_words(new.words), f"in place of {quote_words(old.words)}" if old else remark)
    for old in before.arguments:
        if after.find(old.name) is None:
            yield f"# remove {escape_unprintable(quote_words(old.words))}"


def _with_remark(line: str, remark: str) -> str:
    return f"{line}  # {escape_unprintable(remark)}"
