"""Arguments as the entries of a vLLM config file: a new one, or the user's own."""

import json
import re
from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from typing import Any

from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.util import load_yaml_guess_indent

from arbor_cli.recipe import config_file, yaml_text
from arbor_cli.recipe.arguments import Argument
from arbor_cli.recipe.config_file import ConfigFile
from arbor_profiler.command import options
from arbor_schemas.survey import Survey

_PREAMBLE = re.compile(r"(?:(?:[ \t]*#.*|%.*|\s*)\n)*?---[ \t]*(?:#.*)?\r?\n")


def new_file(moved: Sequence[Argument], survey: Survey) -> str:
    return yaml_text.dump(yaml_text.node(dict(_entry(argument, survey) for argument in moved)))


def edited_file(own: ConfigFile, moved: Sequence[Argument], survey: Survey) -> str:
    preamble = match[0] if (match := _PREAMBLE.match(own.text)) else ""  # which the editor would lose
    body = own.text.removeprefix(preamble)
    yaml = yaml_text.editor()
    document = yaml.load(body)
    _, indent, offset = load_yaml_guess_indent(body, yaml=yaml_text.editor())
    nested = re.search(r"^\S.*:\s*(?:#.*\s*)*\n( +)[^\s#-]", body, re.MULTILINE)
    yaml.indent(mapping=len(nested[1]) if nested else 2, sequence=indent, offset=offset)
    for argument in moved:
        _set(document, own.entries, argument, survey)
    line_end = "\r\n" if "\r\n" in own.text else "\n"
    return preamble + yaml_text.dump(document, yaml).replace("\r\n", "\n").replace("\n", line_end)


def _entry(argument: Argument, survey: Survey) -> tuple[str, Any]:
    key = argument.name.removeprefix("--")
    if argument.values:
        values = [_typed(value) if "." not in key else value for value in argument.values]  # vLLM types a field itself
        return key, values[0] if len(values) == 1 else values
    value = options.read(argument.words, survey)[argument.name]
    if value is False:  # `vllm serve` ignores `key: false`
        return argument.spelling.removeprefix("--").replace("_", "-"), True
    return key, value if value is True else _typed(value)


def _typed(text: str) -> object:
    """A number or a mapping, where vLLM turns that back into the same text or JSON."""
    with suppress(ValueError):
        value = json.loads(text)
        if isinstance(value, dict) or (type(value) in (int, float) and str(value) == text):
            return value
    return text


def _set(document: CommentedMap, entries: dict[str, Any], argument: Argument, survey: Survey) -> None:
    """The argument takes the place of its flag's entries, under the user's own spelling where that can hold it."""
    key, value = _entry(argument, survey)
    mentions = [old for old in entries if config_file.name_of(old, survey) == argument.name]
    is_switch = value is True
    if is_switch and mentions and survey.flag(argument.name) and _is_off_by_default(key, argument.name, survey):
        key, value = argument.name.removeprefix("--"), False
    for old in mentions:
        if not is_switch or old.replace("_", "-") == key:
            _update(document, entries, old, value)
        else:
            document.insert(list(document).index(old), key, value)
            if old in document.ca.items:
                document.ca.items[key] = document.ca.items.pop(old)
            del document[old]
    if not mentions:
        document[key] = yaml_text.node(value)


def _is_off_by_default(key: str, name: str, survey: Survey) -> bool:
    """Whether `key` turns off a switch that is off anyway, so that `false` is right although vLLM ignores it."""
    flag = survey.flag(name)
    return flag is not None and f"--{key}" in flag.negations and flag.default is False


def _update(document: MutableMapping[str, Any], entries: dict[str, Any], key: str, value: object) -> None:
    """A mapping is edited field by field, so that its comments stay."""
    old = entries.get(key)
    if isinstance(old, dict) and isinstance(value, dict) and old.keys() <= value.keys():
        for field, inner in value.items():
            _update(document[key], old, field, inner)
    elif key not in entries or old != value or type(old) is not type(value):
        document[key] = yaml_text.node(value)
