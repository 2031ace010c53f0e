"""The answer as a file for `vllm serve --config`."""

import json
import re
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.util import load_yaml_guess_indent

from arbor_cli.recipe import arguments, config_file, yaml_text
from arbor_cli.recipe.answers import Answer
from arbor_cli.recipe.arguments import Argument, ServerCommand
from arbor_cli.recipe.base import Options, Recipe, comments
from arbor_cli.recipe.config_file import CONFIG, ConfigFile
from arbor_cli.view.shell import portable_line
from arbor_profiler.command import options, wrappers
from arbor_schemas.errors import BadInput
from arbor_schemas.measurements import Command
from arbor_schemas.secrets import REFERENCE
from arbor_schemas.survey import Survey

_IN_CONTAINER = "/etc/vllm/config.yaml"
_PREAMBLE = re.compile(r"(?:(?:[ \t]*#.*|%.*|\s*)\n)*?---[ \t]*(?:#.*)?\r?\n")


def write(answer: Answer, given: Options) -> Recipe:
    """A new file holds every argument that it can. The user's own gains only those that changed."""
    _check_can_write(answer, given)
    command = arguments.split(answer.command.words, answer.survey)
    own = config_file.read(answer, command, given)
    unchanged = arguments.split(answer.original.words, answer.survey).arguments if own else ()
    moved = [argument for argument in command.arguments if argument not in unchanged and _fits(argument, command)]
    left = [argument for argument in command.arguments if argument not in moved]
    start = Command(words=_start_words(answer, command, left, own, given.file), env=answer.command.env)
    notes = [*answer.notes(), *_variable_notes(answer, own)]
    if own is None:
        notes += _left_notes(left)
        entries = dict(_entry(argument, answer.survey) for argument in moved)
        header = comments([answer.title, *notes, f"Start with: {portable_line(start)}"])
        return Recipe(answer.title, header + yaml_text.dump(yaml_text.node(entries)), tuple(notes), start)
    notes += _left_notes([argument for argument in left if argument not in unchanged])
    notes += _override_notes([argument for argument in unchanged if argument not in left])
    notes += config_file.edit_notes(own, answer, command)
    text = _edited(own, moved, answer.survey) if moved else own.text
    footer = "".join(line for line in comments(notes).splitlines(keepends=True) if line not in text)
    return Recipe(answer.title, text.removesuffix("\n") + "\n" + footer, tuple(notes), start, own.holds_secret)


def _check_can_write(answer: Answer, given: Options) -> None:
    campaign = answer.state.id
    if answer.survey.engine != "vllm":
        raise BadInput(f"campaign {campaign}'s engine is {answer.survey.engine}, not vLLM; choose another --format")
    if not arguments.shows_all_arguments(answer.command.words, answer.survey):
        raise BadInput(
            f"campaign {campaign} starts vLLM through a script, whose own flags would override a config file; "
            "--format flags lists what to change in it"
        )
    if given.file and given.file.suffix not in (".yaml", ".yml"):
        raise BadInput(f"vLLM reads only a file whose name ends in .yaml or .yml, not {given.file.name}; correct -o")


def _fits(argument: Argument, command: ServerCommand) -> bool:
    """The file has one key for a flag, knows only long names, and fills in no variable."""
    kin = [other for other in command.arguments if other.name.partition(".")[0] == argument.name.partition(".")[0]]
    is_repeated = [other.name for other in kin].count(argument.name) > 1
    # vLLM does not merge `-cc.a` with `--compilation-config.b`, as it would under one name.
    has_two_names = len({other.spelling.startswith("--") for other in kin}) > 1
    has_reference = any(REFERENCE.search(word) for word in argument.words)
    is_option = argument.name.startswith("--") and argument.name != CONFIG
    return is_option and not (is_repeated or has_two_names or has_reference)


def _start_words(
    answer: Answer, command: ServerCommand, left: Sequence[Argument], own: ConfigFile | None, file: Path | None
) -> tuple[str, ...]:
    container = wrappers.container_options(command.program)
    if own and (container or file is None):
        return (*command.program, *arguments.flatten(left))
    others = arguments.flatten([argument for argument in left if argument.name != CONFIG])
    path = file or Path("config.yaml")
    if not container:
        name = path if Path.cwd() == Path(answer.serve.cwd).absolute() or not file else path.absolute()
        return (*command.program, *others, CONFIG, str(name))
    mount = ("-v", f"{path.absolute() if file else './config.yaml'}:{_IN_CONTAINER}:ro")
    image = container.stop
    return (*command.program[:image], *mount, *command.program[image:], *others, CONFIG, _IN_CONTAINER)


def _variable_notes(answer: Answer, own: ConfigFile | None) -> Iterator[str]:
    already_set = answer.original.env if own else {}
    needed = [f"{name}={value}" for name, value in answer.command.env.items() if already_set.get(name) != value]
    if needed:
        yield f"A config file cannot set variables. Set these where the server starts: {' '.join(needed)}"


def _left_notes(left: Sequence[Argument]) -> Iterator[str]:
    if words := arguments.flatten([argument for argument in left if argument.name != CONFIG]):
        yield f"A config file cannot hold these, so they stay on the command line: {' '.join(words)}"


def _override_notes(replaced: Sequence[Argument]) -> Iterator[str]:
    if replaced:
        yield f"Remove these from your command, or they override this file: {' '.join(arguments.flatten(replaced))}"


def _entry(argument: Argument, survey: Survey) -> tuple[str, Any]:
    key = argument.name.removeprefix("--")
    if argument.values:
        values = [_typed(value) if "." not in key else value for value in argument.values]  # vLLM types a field itself
        return key, values[0] if len(values) == 1 else values
    value = options.read(argument.words, survey)[argument.name]
    if value is False:  # `key: false` does nothing in some releases, and for some flags
        return argument.spelling.removeprefix("--").replace("_", "-"), True
    return key, value if value is True else _typed(value)


def _typed(text: str) -> object:
    """A number or a mapping, where vLLM turns that back into the same text or JSON."""
    with suppress(ValueError):
        value = json.loads(text)
        if isinstance(value, dict) or (type(value) in (int, float) and str(value) == text):
            return value
    return text


def _edited(own: ConfigFile, moved: Sequence[Argument], survey: Survey) -> str:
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
    """Whether `key` turns off a switch that is off anyway, so that `false` is right in every release."""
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
