"""Reads and rewrites the options of a command, under any of their spellings."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from arbor_profiler.command import json_options
from arbor_profiler.command.wrappers import ARGS
from arbor_schemas.settings import Settings, Value
from arbor_schemas.survey import Flag, Survey

_OPTION = re.compile(r"--?[A-Za-z]")  # so -1 is a value
_OPTIMIZATION_LEVEL = re.compile(r"-O=?(\d)")  # vLLM's short form
_SIZE_LIST = re.compile(r"\d+( \d+)+")  # such as the batch sizes of CUDA graphs, each of which is a word
POSITIONAL_FLAG = "positional_flag"  # the fact that names the flag which the first positional word stands for


class _Argument(NamedTuple):
    """An option with its value, or a positional word."""

    words: Sequence[str]
    name: str = ""  # canonical; empty for a positional word
    value: Value = True


def read(words: Sequence[str], survey: Survey, switches: Collection[str] = ()) -> Settings:
    """An option that neither the survey nor `switches` knows takes the next word, unless that is an option too."""
    given = {argument.name: argument.value for argument in _parse(words, survey, switches) if argument.name}
    json_fields = Settings()
    for name, value in given.items():
        json_fields |= json_options.fields(name, value)
    return json_fields | given


def positionals(words: Sequence[str], survey: Survey) -> list[str]:
    unnamed = [argument.words[0] for argument in _parse(words, survey) if not argument.name]
    return [word for word in unnamed if word != ARGS]


def write(words: Sequence[str], survey: Survey, settings: Mapping[str, Value]) -> list[str]:
    """Each setting takes the place of its flag's last mention. A new flag goes at `{args}`, or at the end."""
    for key, value in settings.items():
        json_fields = json_options.fields(key, value) if survey.flag(key) else {}
        for name, new_value in (json_fields or {key: value}).items():
            option, option_value = _merge_json_field(words, survey, name, new_value)
            words = _set_option(words, survey, option, option_value)
    return list(words)


def is_enabled(value: Value) -> bool:
    return str(value).lower() in ("true", "on", "1", "enabled", "yes")


def _merge_json_field(words: Sequence[str], survey: Survey, key: str, value: Value) -> tuple[str, Value]:
    """The option and value to write for a setting. A field of a JSON option is merged into the user's own object."""
    stem, dot, field = key.partition(".")
    flag = survey.flag(stem)
    if not dot or not flag or survey.flag(key):
        return key, value
    name = flag.names[0]
    arguments = list(_parse(words, survey))
    if single_fields := [argument for argument in arguments if argument.name.startswith(f"{name}.")]:
        # vLLM ignores an object beside single fields, and does not merge the fields of two spellings.
        spelling = single_fields[-1].words[0].partition(".")[0]
        return f"{spelling}.{field}", value if isinstance(value, str) else str(value).lower()
    given = {argument.name: argument.value for argument in arguments}
    document = given.get(name, survey.settings.get(name, "{}"))
    return name, json_options.with_field(document, key, value)


def _set_option(words: Sequence[str], survey: Survey, key: str, value: Value) -> list[str]:
    name = _identify(key, survey)[0] if "." in key else survey.canonical(key)
    switches = [name] if isinstance(value, bool) else []
    arguments = list(_parse(words, survey, switches))
    if name == survey.facts.get(POSITIONAL_FLAG) and positionals(words, survey):
        return _with_first_positional(arguments, str(value))
    mentions = [index for index, argument in enumerate(arguments) if argument.name == name]
    if mentions:
        position = mentions[-1]
        with_equals = "=" in arguments[position].words[0]
    else:
        first_words = [argument.words[0] for argument in arguments]
        position = first_words.index(ARGS) if ARGS in first_words else len(arguments)
        with_equals = False
    before = _words_without(arguments[:position], name)
    after = _words_without(arguments[position:], name)
    return [*before, *_format_option(key, value, survey.flag(key), with_equals), *after]


def _with_first_positional(arguments: Sequence[_Argument], value: str) -> list[str]:
    index = next(i for i, argument in enumerate(arguments) if not argument.name and argument.words[0] != ARGS)
    replaced = [*arguments[:index], _Argument([value]), *arguments[index + 1 :]]
    return [word for argument in replaced for word in argument.words]


def _words_without(arguments: Sequence[_Argument], name: str) -> list[str]:
    return [word for argument in arguments if argument.name != name for word in argument.words]


def _format_option(name: str, value: Value, flag: Flag | None, with_equals: bool) -> list[str]:
    if flag is None:
        if isinstance(value, bool):
            return [name] if value else []
        return [f"{name}={value}"] if with_equals else [name, value]
    if not flag.takes_value:
        turned_on = not is_enabled(value) if name in flag.negations else is_enabled(value)
        return [flag.names[0]] if turned_on else list(flag.negations[:1])
    if isinstance(value, bool):
        on, off = ("on", "off") if "on" in flag.choices else ("1", "0")
        value = on if value else off
    return [flag.names[0], *value.split()] if _SIZE_LIST.fullmatch(value) else [flag.names[0], value]


def _parse(words: Sequence[str], survey: Survey, switches: Collection[str] = ()) -> Iterator[_Argument]:
    index = 0
    while index < len(words):
        argument = _parse_one(words[index:], survey, switches)
        index += len(argument.words)
        yield argument


def _parse_one(words: Sequence[str], survey: Survey, switches: Collection[str]) -> _Argument:
    """The argument that starts at the first word."""
    if not _OPTION.match(words[0]):
        return _Argument(words[:1])
    if (level := _OPTIMIZATION_LEVEL.fullmatch(words[0])) and survey.flag("--optimization-level"):
        return _Argument(words[:1], "--optimization-level", level[1])
    spelling, equals, value = words[0].partition("=")
    name, flag = _identify(spelling, survey)
    if equals:
        return _Argument(words[:1], name, value)
    if len(words) > 1 and words[1] != ARGS and not survey.flag(words[1]):  # a value may be optional
        looks_like_value = name not in switches and not _OPTION.match(words[1])
        takes_value = flag.takes_value if flag else looks_like_value
        if takes_value:
            sizes = list(takewhile(str.isdigit, words[1:])) if flag else []
            values = sizes or words[1:2]
            return _Argument([words[0], *values], name, " ".join(values))
    is_negation = flag is not None and spelling.replace("_", "-") in flag.negations
    return _Argument(words[:1], name, not is_negation)


def _identify(spelling: str, survey: Survey) -> tuple[str, Flag | None]:
    """The canonical name and the flag.

    As the engines do, this accepts `--cache_type`, `-cc.mode` for a field, and an unambiguous prefix such as `--tp`.
    """
    stem, dot, field = (spelling, "", "") if survey.flag(spelling) else spelling.partition(".")
    flag = survey.flag(stem) or survey.flag(stem.replace("_", "-"))
    if not flag and stem.startswith("--"):
        prefix = stem.replace("_", "-")
        completions = [known for known in survey.flags if any(name.startswith(prefix) for name in known.names)]
        flag = completions[0] if len(completions) == 1 else None
    if not flag:
        return spelling, None
    return flag.names[0] + dot + field, flag
