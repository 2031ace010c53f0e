"""Turns a file's text fields into a `Spec`."""

from typing import Any

from pydantic import ValidationError

from arbor_cli.campaign_file import commands
from arbor_cli.campaign_file.document import BooleanText
from arbor_cli.campaign_file.keys import check_keys
from arbor_cli.campaign_file.problems import FieldPath, Problem
from arbor_cli.campaign_file.validation_errors import first_problem
from arbor_schemas.spec import Spec


def to_spec(data: object, default_name: str) -> Spec:
    fields: dict[str, Any] = {"name": default_name, **check_keys({} if data is None else data)}
    fields["serve"] = _parse_serve(fields.get("serve", {}))
    fields["knobs"] = [_parse_knob(knob, ("knobs", index)) for index, knob in enumerate(fields.get("knobs", []))]
    accuracy = fields.get("goal", {}).get("accuracy", {})
    if "command" in accuracy:
        accuracy["command"] = _parse_helper_command(accuracy["command"], "goal.accuracy.command")
    try:
        spec = Spec.model_validate(fields)
    except ValidationError as error:
        raise first_problem(error) from None
    _check_knobs_are_distinct(spec)
    return spec


def _parse_serve(serve: dict[str, Any]) -> dict[str, Any]:
    if "command" not in serve:
        raise Problem("serve.command", "is required; add serve: {command: llama-server -m model.gguf}, or your own")
    variables, command = commands.split_leading_variables(_split(serve["command"], "serve.command"))
    env = _parse_env(serve.get("env", {}))
    for name, value in variables.items():
        if env.get(name, value) != value:
            raise Problem(("serve", "env", name), "serve.command sets it to another value; keep one")
    parsed = {**serve, "command": command, "env": env | variables, "stop": None, "profile": None, "microbench": None}
    if "stop" in serve:
        parsed["stop"] = _parse_helper_command(serve["stop"], "serve.stop")
    if "profile" in serve:
        parsed["profile"] = _parse_profile(serve["profile"])
    for key in ("microbench", "build"):
        if serve.get(key) and "source" not in serve:
            raise Problem(("serve", key), "needs serve.source, the source tree that it runs on")
    parsed["build"] = _parse_build(serve.get("build", []))
    if "microbench" in serve:
        parsed["microbench"] = _parse_microbench(serve["microbench"])
    return parsed


def _parse_build(build: object) -> list[list[str]]:
    """`build` is one command or a list of commands. A list that starts with a single word is one command."""
    steps = build if isinstance(build, list) else [build]
    if steps and isinstance(steps[0], str) and " " not in steps[0]:
        steps = [build]
    return [_parse_helper_command(step, "serve.build") for step in steps]


def _parse_microbench(command: object) -> list[str]:
    words = _parse_helper_command(command, "serve.microbench")
    text = " ".join(words)
    if words and ("{seed}" not in text or "{inputs}" not in text):
        raise Problem("serve.microbench", "must take {seed}, and {inputs}, which is `fresh` or `adversarial`")
    return words


def _parse_profile(command: object) -> list[str]:
    words = _parse_helper_command(command, "serve.profile")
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


def _split(command: object, field: str) -> list[str]:
    try:
        return commands.split(command)
    except ValueError as error:
        raise Problem(field, str(error)) from None


def _parse_helper_command(command: object, field: str) -> list[str]:
    """Any command but the server's. It has no `env` field, so env(1) sets its leading variables."""
    variables, words = commands.split_leading_variables(_split(command, field))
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
