"""A command, as the words that start the server and the arguments that the server gets."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from arbor_profiler.command import options, wrappers
from arbor_profiler.engines import ENGINES
from arbor_schemas.survey import Survey

MODEL = "--model"
_OPTION = re.compile(r"--?[A-Za-z][^\s=]*(=|$)")  # as argparse has it: -1 is a value, and so is text with a space


class Argument(NamedTuple):
    name: str  # canonical; empty for a positional word, unless that is vLLM's model
    words: tuple[str, ...]  # as the command has them

    @property
    def is_option(self) -> bool:
        return bool(_OPTION.match(self.words[0]))

    @property
    def spelling(self) -> str:
        return self.words[0].partition("=")[0]

    @property
    def values(self) -> tuple[str, ...]:
        if not self.is_option:
            return self.words
        _, equals, attached = self.words[0].partition("=")
        return (attached, *self.words[1:]) if equals else self.words[1:]


class ServerCommand(NamedTuple):
    program: tuple[str, ...]  # with whatever starts it, such as `numactl …` or `docker run … IMAGE`
    arguments: tuple[Argument, ...]

    @property
    def words(self) -> tuple[str, ...]:
        return (*self.program, *flatten(self.arguments))

    def find(self, name: str) -> Argument | None:
        """The last mention, which is the one that counts."""
        return next((argument for argument in reversed(self.arguments) if argument.name == name), None)

    def value(self, name: str) -> str | None:
        argument = self.find(name)
        return argument.values[0] if argument and argument.values else None


def split(words: Sequence[str], survey: Survey) -> ServerCommand:
    start = ENGINES[survey.engine].options_start(words)
    arguments = parse(words[start:], survey)
    positionals = [argument for argument in arguments if not argument.name]
    if survey.engine == "vllm" and positionals and shows_all_arguments(words, survey):
        arguments[arguments.index(positionals[0])] = positionals[0]._replace(name=MODEL)
    return ServerCommand(tuple(words[:start]), tuple(arguments))


def parse(words: Sequence[str], survey: Survey) -> list[Argument]:
    return [Argument(_name(group[0], survey), tuple(group)) for group in _groups(words, survey)]


def flatten(arguments: Sequence[Argument]) -> list[str]:
    return [word for argument in arguments for word in argument.words]


def shows_all_arguments(words: Sequence[str], survey: Survey) -> bool:
    """False where a script starts the server, and may give it arguments of its own."""
    if wrappers.script_index(words) is not None:
        return False
    start = wrappers.index_after_image(words)
    if ENGINES[survey.engine].program_end(words[start:]):
        return True
    has_own_entry_point = any(word.startswith("--entrypoint") for word in words[:start])
    return start > 0 and not has_own_entry_point and bool(re.search(r"vllm-openai|llama\.cpp", words[start - 1]))


def _name(word: str, survey: Survey) -> str:
    if not _OPTION.match(word):
        return ""
    return list(options.read([word], survey))[-1]  # after the fields of its value, if that is JSON


def _groups(words: Sequence[str], survey: Survey) -> Iterator[list[str]]:
    group: list[str] = []
    for word in words:
        if group and (_OPTION.match(word) or not _takes(group, word, survey)):
            yield group
            group = []
        group.append(word)
    if group:
        yield group


def _takes(group: Sequence[str], word: str, survey: Survey) -> bool:
    """The survey does not say which flags take a list, so a further word is a value unless it is the model."""
    if not _OPTION.match(group[0]) or "=" in group[0]:
        return False
    flag = survey.flag(_name(group[0], survey))
    if flag and not flag.takes_value:
        return False
    return len(group) == 1 or word != survey.settings.get(MODEL) or _name(group[0], survey) == "--served-model-name"
