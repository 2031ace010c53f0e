"""From a file's text fields to a `Spec`, with pydantic's complaints put in the file's own terms."""

import re
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from arbor_cli.campaign_file import commands
from arbor_cli.campaign_file.document import Switch
from arbor_cli.campaign_file.keys import known_fields
from arbor_cli.campaign_file.problems import Place, Problem, choose_from
from arbor_schemas.spec import Spec

REMEDIES = {
    "missing": "expected two numbers, as in [64, 256]",
    "too_long": "expected two numbers, as in [64, 256]",
    "greater_than": "must be above {gt:g}",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than_equal": "must be at most {le:,.0f}",
    "string_type": "expected one word or text; put it in quotes if it holds braces or brackets",
    "string_unicode": "is not UTF-8 text; rename it or retype it",
    "int_type": "expected a whole number",
    "float_type": "expected a single value",
    "float_parsing": "expected a plain number, such as 0.5",
    "finite_number": "expected a plain number, such as 0.5",
    "tuple_type": "expected a list, in [brackets]",
    "dict_type": "expected `name: value` pairs",
}


def to_spec(data: object, name: str) -> Spec:
    fields: dict[str, Any] = {"name": name, **known_fields({} if data is None else data)}
    fields["serve"] = _serve(fields.get("serve", {}))
    fields["knobs"] = [_knob(knob, ("knobs", index)) for index, knob in enumerate(fields.get("knobs", []))]
    if "command" in (accuracy := fields.get("goal", {}).get("accuracy", {})):
        accuracy["command"] = _helper(accuracy["command"], "goal.accuracy.command")
    try:
        spec = Spec.model_validate(fields)
    except ValidationError as error:
        raise explained(error) from None
    _refuse_repeated_knobs(spec)
    return spec


def explained(error: ValidationError) -> Problem:
    first = error.errors()[0]
    # After a field's place, pydantic names the member of a union, or the half of a pair, that failed.
    place = first["loc"][:-1] if first["loc"][-1] in ("[key]", "str") else first["loc"]
    return Problem(place, _remedy(first))


def _remedy(error: ErrorDetails) -> str:
    context = error.get("ctx", {})
    if error["type"] == "literal_error":
        return "not known; " + choose_from(str(error["input"]), re.findall(r"'(\w+)'", context["expected"]))
    if error["type"] == "value_error":
        return str(context["error"])
    return REMEDIES[error["type"]].format(**context) if error["type"] in REMEDIES else error["msg"]


def _serve(serve: dict[str, Any]) -> dict[str, Any]:
    if "command" not in serve:
        raise Problem("serve.command", "is required; add serve: {command: llama-server -m model.gguf}, or your own")
    leading, command = commands.leading_variables(_words(serve["command"], "serve.command"))
    env = _env(serve.get("env", {}))
    for name, value in leading.items():
        if env.setdefault(name, value) != value:
            raise Problem(("serve", "env", name), "serve.command sets it to another value; keep one")
    stop = _helper(serve["stop"], "serve.stop") if "stop" in serve else None
    profile = _profiler(_helper(serve["profile"], "serve.profile")) if "profile" in serve else None
    return {**serve, "command": command, "env": env, "stop": stop, "profile": profile, **_source(serve)}


def _source(serve: dict[str, Any]) -> dict[str, Any]:
    if "source" not in serve and (stray := [key for key in ("build", "microbench") if serve.get(key)]):
        raise Problem(("serve", stray.pop()), "needs serve.source, the tree that it runs on")
    build = serve.get("build", [])
    one = isinstance(build, str) or (build and all(isinstance(word, str) and " " not in word for word in build[:1]))
    steps = [_helper(step, "serve.build") for step in ([build] if one or not isinstance(build, list) else build)]
    bench = _helper(serve["microbench"], "serve.microbench") if "microbench" in serve else None
    if bench and not all(any(name in word for word in bench) for name in ("{seed}", "{inputs}")):
        raise Problem("serve.microbench", "must take {seed}, and {inputs}, which is `fresh` or `adversarial`")
    return {"build": steps, "microbench": bench}


def _profiler(words: list[str]) -> list[str]:
    text = " ".join(words)
    if "{output}" not in text:
        raise Problem("serve.profile", "does not say where the trace goes; write {output} there")
    if text.count("{command}") != words.count("{command}"):
        raise Problem("serve.profile", "{command} stands for several words; write it as a word of its own")
    if "{command}" in words and ("{pid}" in text or "{seconds}" in text):
        raise Problem("serve.profile", "wraps the server with {command}, so it has no {pid} or {seconds}; remove them")
    return words


def _env(env: object) -> dict[str, object]:
    if not isinstance(env, dict):
        raise Problem("serve.env", "expected `NAME: value` pairs, as in env: {OMP_NUM_THREADS: 4}")
    return {name: "" if value is None else _expanded(value) for name, value in env.items()}


def _words(command: object, field: str) -> list[str]:
    try:
        return commands.split(command)
    except ValueError as error:
        raise Problem(field, str(error)) from None


def _helper(command: object, field: str) -> list[str]:
    """A command with no `env` field of its own leaves its variables to env(1)."""
    variables, words = commands.leading_variables(_words(command, field))
    return ["env", *map("=".join, variables.items()), *words] if variables and words else words


def _knob(knob: dict[str, Any], place: Place) -> dict[str, Any]:
    flag = "flag" in knob
    if knob.keys() & {"env", "build"} and not flag and "values" not in knob:
        raise Problem((*place, "values"), "a variable needs values to try, as in values: [0, 1]")
    values = knob.get("values", [True, False])
    if not isinstance(values, list):
        raise Problem((*place, "values"), "expected a list, as in values: [8, 16, 32]")
    return {**knob, "default": _setting(knob.get("default"), flag), "values": [_setting(v, flag) for v in values]}


def _setting(value: object, flag: bool) -> object:
    if isinstance(value, Switch):
        return value.lower() == "true" if flag else value.lower()
    return _expanded(value)


def _expanded(value: object) -> object:
    return commands.expand(value) if isinstance(value, str) else value


def _refuse_repeated_knobs(spec: Spec) -> None:
    first: dict[str, int] = {}
    for index, knob in enumerate(spec.knobs):
        if first.setdefault(knob.key, index) != index:
            raise Problem(("knobs", index), f"repeats knobs[{first[knob.key]}]; list all the values in one")
