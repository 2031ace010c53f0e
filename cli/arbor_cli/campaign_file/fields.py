"""Turns a file's text fields into a `Spec`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from arbor_cli.campaign_file import commands, server_command
from arbor_cli.campaign_file.document import BooleanText
from arbor_cli.campaign_file.keys import check_keys
from arbor_cli.campaign_file.problems import FieldPath, Problem
from arbor_cli.campaign_file.shell.expansion import Shell, expand_tilde
from arbor_cli.campaign_file.validation_errors import first_problem
from arbor_schemas.analysis.accuracy import BACKSTOP_KL
from arbor_schemas.spec import Spec

NOTES_KEY = "command_notes"  # which `--json` adds, so that what `check` prints is still a campaign file


@dataclass(frozen=True)
class Parsed:
    spec: Spec
    secrets: dict[str, str] = field(repr=False)  # those that the pasted command gives to variables
    notes: list[str]


def to_spec(data: object, default_name: str, folder: Path | None) -> Parsed:
    """`folder` is where a relative `serve.cwd` starts. It is None in a fleet, whose servers run on other hosts."""
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if key != NOTES_KEY}
    fields: dict[str, Any] = {"name": default_name, **check_keys({} if data is None else data)}
    serve = fields.get("serve", {})
    cwd = Path(os.path.normpath(folder / expand_tilde(str(serve.get("cwd", "."))))) if folder else None
    shell = Shell(os.environ, cwd, is_local=folder is not None)
    fields["serve"] = _parse_serve(serve, shell)
    fields["knobs"] = [_parse_knob(knob, ("knobs", index)) for index, knob in enumerate(fields.get("knobs", []))]
    accuracy = fields.get("goal", {}).get("accuracy", {})
    if "command" in accuracy:
        accuracy["command"] = _parse_helper_command(accuracy["command"], "goal.accuracy.command", shell)
    if "command" in accuracy or "dataset" in accuracy:
        accuracy.setdefault("max_kl", BACKSTOP_KL)  # so that the task decides
    try:
        spec = Spec.model_validate(fields)
    except ValidationError as error:
        raise first_problem(error) from None
    _check_knobs_are_distinct(spec)
    return Parsed(spec, shell.secrets, shell.notes)


def _parse_serve(serve: dict[str, Any], shell: Shell) -> dict[str, Any]:
    if "command" not in serve:
        raise Problem("serve.command", "is required; add serve: {command: llama-server -m model.gguf}, or your own")
    env = _parse_env(serve.get("env", {}))
    try:
        script = server_command.resolve(serve["command"], shell, env)
    except ValueError as error:
        raise Problem("serve.command", str(error)) from None
    for name, value in script.env.items():
        if name in env and env[name] not in (value, shell.secrets.get(name, value)):
            raise Problem(("serve", "env", name), "serve.command sets it to another value; keep one")
    parsed = {**serve, "command": script.words, "env": env | script.env}
    if script.cwd and isinstance(serve.get("cwd", "."), str):
        parsed["cwd"] = os.path.normpath(Path(serve.get("cwd", "."), script.cwd))
    for key in ("checkpoints", "draft_models"):
        if isinstance(serve.get(key), list):
            parsed[key] = [expand_tilde(name) if isinstance(name, str) else name for name in serve[key]]
        elif isinstance(serve.get(key), str):
            parsed[key] = [expand_tilde(name) for name in serve[key].replace(",", " ").split()]
    if "stop" in serve:
        parsed["stop"] = _parse_helper_command(serve["stop"], "serve.stop", shell)
    if "profile" in serve:
        parsed["profile"] = _parse_profile(serve["profile"], shell)
    for key in ("microbench", "build"):
        if serve.get(key) and "source" not in serve:
            raise Problem(("serve", key), "needs serve.source, the source tree that it runs on")
    parsed["build"] = _parse_build(serve.get("build", []), shell)
    if "microbench" in serve:
        parsed["microbench"] = _parse_microbench(serve["microbench"], shell)
    return parsed


def _parse_build(build: object, shell: Shell) -> list[list[str]]:
    """`build` is one command or a list of commands. A list that starts with a single word is one command."""
    steps = build if isinstance(build, list) else [build]
    if steps and isinstance(steps[0], str) and " " not in steps[0]:
        steps = [build]
    return [_parse_helper_command(step, "serve.build", shell) for step in steps]


def _parse_microbench(command: object, shell: Shell) -> list[str]:
    words = _parse_helper_command(command, "serve.microbench", shell)
    text = " ".join(words)
    if words and ("{seed}" not in text or "{inputs}" not in text):
        raise Problem("serve.microbench", "must take {seed}, and {inputs}, which is `fresh` or `adversarial`")
    return words


def _parse_profile(command: object, shell: Shell) -> list[str]:
    words = _parse_helper_command(command, "serve.profile", shell)
    text = " ".join(words)
    if "{output}" not in text:
        raise Problem("serve.profile", "does not say where the trace goes; write {output} there")
    if text.count("{command}") != words.count("{command}"):
        raise Problem("serve.profile", "{command} stands for several words; write it as a word of its own")
    if "{command}" in words and ("{pid}" in text or "{seconds}" in text):
        raise Problem("serve.profile", "wraps the server with {command}, so it has no {pid} or {seconds}; remove them")
    return words


def _parse_env(env: object) -> dict[str, object]:
    if not isinstance(env, dict):
        raise Problem("serve.env", "expected `NAME: value` pairs, as in env: {OMP_NUM_THREADS: 4}")
    return {name: "" if value is None else _expand_text(value) for name, value in env.items()}


def _split(command: object, place: str, shell: Shell) -> list[str]:
    try:
        return commands.split(command, shell.is_local, shell.notes)
    except ValueError as error:
        raise Problem(place, str(error)) from None


def _parse_helper_command(command: object, place: str, shell: Shell) -> list[str]:
    """Any command but the server's. It has no `env` field, so env(1) sets its leading variables."""
    variables, words = commands.split_leading_variables(_split(command, place, shell))
    if not variables or not words:
        return words
    assignments = [f"{name}={value}" for name, value in variables.items()]
    return ["env", *assignments, *words]


def _parse_knob(knob: dict[str, Any], path: FieldPath) -> dict[str, Any]:
    is_flag = "flag" in knob
    is_variable = not is_flag and ("env" in knob or "build" in knob)
    if is_variable and "values" not in knob:
        raise Problem((*path, "values"), "a variable needs values to try, as in values: [0, 1]")
    values = knob.get("values", [True, False])
    if not isinstance(values, list):
        raise Problem((*path, "values"), "expected a list, as in values: [8, 16, 32]")
    return {
        **knob,
        "default": _parse_knob_value(knob.get("default"), is_flag),
        "values": [_parse_knob_value(value, is_flag) for value in values],
    }


def _parse_knob_value(value: object, is_flag: bool) -> object:
    """For a flag, true and false mean present and absent. For a variable they are text."""
    if not isinstance(value, BooleanText):
        return _expand_text(value)
    text = value.lower()
    return (text == "true") if is_flag else text


def _expand_text(value: object) -> object:
    return commands.expand(value) if isinstance(value, str) else value


def _check_knobs_are_distinct(spec: Spec) -> None:
    index_by_key: dict[str, int] = {}
    for index, knob in enumerate(spec.knobs):
        if knob.key in index_by_key:
            raise Problem(("knobs", index), f"repeats knobs[{index_by_key[knob.key]}]; list all the values in one")
        index_by_key[knob.key] = index
