"""The file that the user's command gives to `--config`. The log holds its settings, but not its text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ruamel.yaml.error import YAMLError

from arbor_cli.recipe import arguments, docker_run, yaml_text
from arbor_cli.recipe.answers import CONFIG_ENGINES, Answer
from arbor_cli.recipe.arguments import Argument, ServerCommand
from arbor_cli.recipe.base import Options
from arbor_profiler.command import options
from arbor_profiler.engines.python_server import config_in_force
from arbor_schemas import secrets
from arbor_schemas.errors import BadInput
from arbor_schemas.settings import Settings, Value, is_written_as
from arbor_schemas.survey import Survey

CONFIG = "--config"


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    text: str
    entries: dict[str, Any]
    in_force: dict[str, Any]  # as the engine reads them, which leaves no `false`

    @property
    def holds_secret(self) -> bool:
        """In a value or in a comment."""
        in_values = any(secrets.holds_secret(key, _text(value)) for key, value in self.entries.items())
        return in_values or secrets.holds_secret("", self.text)

    def arguments(self, survey: Survey) -> list[Argument]:
        """As the engine reads them, with a reference in place of each value that holds a secret."""
        words = [word for key, value in self.in_force.items() for word in _words(key, value)]
        return arguments.parse(words, survey)


def read(answer: Answer, command: ServerCommand, given: Options) -> ConfigFile | None:
    """None if the command has no such file."""
    argument = command.find(CONFIG)
    is_ignored = argument and argument.words[0] != CONFIG  # as --config=FILE is
    if not argument or not argument.values or is_ignored or answer.survey.engine not in CONFIG_ENGINES:
        if given.config:
            raise BadInput(f"--config is for a command that reads one, and campaign {answer.state.id}'s does not")
        return None
    path = given.config or _on_host(answer, argument.values[0])
    try:
        text = path.read_bytes().decode()
        entries = yaml_text.load(text)
    except OSError as error:
        raise BadInput(f"cannot read the server's config {path}: {error.strerror}; give --config a copy") from None
    except (ValueError, YAMLError):  # whose message would quote the file, and perhaps a secret
        raise BadInput(f"{path} is not valid YAML; give --config the file that was measured") from None
    if not isinstance(entries, dict) or not all(isinstance(key, str) for key in entries):
        raise BadInput(f"{path} is not a mapping of options; give --config the file that was measured")
    return ConfigFile(path, text, entries, config_in_force(entries, answer.survey, command.words))


def name_of(key: str, survey: Survey) -> str:
    """The canonical flag that a key of the file sets."""
    return arguments.parse([f"--{key}"], survey)[0].name


def edit_notes(file: ConfigFile, answer: Answer, command: ServerCommand) -> Iterator[str]:
    """Says where the file no longer has what the campaign found in it."""
    survey = answer.survey
    if survey.facts.get("container") or not survey.flags:  # the profiler could not read it
        return
    overridden = {argument.name for argument in command.arguments}
    present = {name_of(key, survey) for key in file.in_force} | {knob.key for knob in answer.state.spec.knobs}
    edited = [name for name, value in _settings(file, survey).items() if not _agree(value, survey.settings.get(name))]
    for flag in survey.flags:
        name = flag.names[0]
        if flag.default is not None and name not in present and survey.settings.get(name) != flag.default:
            edited.append(name)
    if names := [name for name in edited if name.partition(".")[0] not in overridden and name not in overridden]:
        yield f"{file.path.name} has been edited since the campaign, so this was not measured: {', '.join(names)}."


def _settings(file: ConfigFile, survey: Survey) -> Settings:
    """Of the entries that a survey records."""
    words = [
        f"--{key}" if value is True else f"--{key}={_text(value)}"
        for key, value in file.in_force.items()
        if not secrets.holds_secret(key, _text(value))
    ]
    return {name: value for name, value in options.read(words, survey).items() if survey.flag(name)}


def _agree(value: Value, measured: Value | None) -> bool:
    """An earlier release's survey has `on` and `yes` as text."""
    return value == measured or (isinstance(measured, str) and is_written_as(value, measured))


def _on_host(answer: Answer, name: str) -> Path:
    run = docker_run.parse(answer.command.words)
    for mount in run.mounts if run else ():
        if PurePosixPath(name).is_relative_to(mount.target):
            return Path(answer.serve.cwd, mount.source, PurePosixPath(name).relative_to(mount.target))
    return Path(answer.serve.cwd, name)


def _words(key: str, value: object) -> list[str]:
    if value is True:
        return [f"--{key}"]
    values = [_text(item) for item in value] if isinstance(value, list) else [_text(value)]
    for index, text in enumerate(values):
        if secrets.holds_secret(key, text):
            name = re.sub("_1$", "", f"{secrets.variable_name(key)}_{index + 1}")
            values[index] = "${" + name + "}"
    return [f"--{key}", *values] if values else []


def _text(value: object) -> str:
    return json.dumps(value, default=str) if isinstance(value, dict) else str(value)
