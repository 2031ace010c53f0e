"""The names that users' programs rely on, one to a line: `python -m tests.releases.surface`."""

import inspect
import re
from importlib.resources import files
from typing import get_args, get_type_hints, is_typeddict

from pydantic import BaseModel
from typer.main import get_command

import arbor_inference
import arbor_specialists
from arbor_cli.main import app
from arbor_cli.protocol import calls, schemas
from arbor_eventstore.database.schema import VIEWS


def commands(command, path="arbor"):
    yield path
    options = (parameter for parameter in command.params if not getattr(parameter, "hidden", False))
    yield from (f"{path} {name}" for option in options for name in option.opts if name.startswith("-"))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def events():
    """The campaign file's fields are among them, since the first event holds it."""
    for name, schema in schemas.components().items():
        for field, kind in schema.get("properties", {}).items() if not name.endswith("Envelope") else ():
            yield f"schema {name}.{field}"
            yield from (f"schema {name}.{field} = {value}" for value in kind.get("enum", ()))
    yield from (f"subject {call.address}" for call in calls.CALLS.values())


def workbench():
    proto = re.sub(r"//.*", "", (files("arbor_schemas") / "workbench.proto").read_text())
    for name, body in re.findall(r"(?:service|message) (\w+) \{(.*?)\}", proto, re.DOTALL):
        yield from (f"grpc {name} {' '.join(line.split())}" for line in body.split(";") if line.strip())


def python():
    for name in arbor_specialists.__all__:
        kind = getattr(arbor_specialists, name)
        members = kind.model_fields if issubclass(kind, BaseModel) else {*vars(kind), *kind.__annotations__}
        yield from (f"python {name}.{member}" for member in members if not member.startswith("_"))


def api(thing, path):
    """A function's parameters, a class's methods, and a result's fields at every depth."""
    yield path
    if is_typeddict(thing):
        for field, kind in get_type_hints(thing).items():
            yield from api(kind, f"{path}.{field}")
    elif get_args(thing):
        for inner in get_args(thing):
            yield from api(inner, path)
    elif inspect.isfunction(thing):
        yield from (f"{path}({name})" for name in inspect.signature(thing).parameters if name != "self")
    elif inspect.isclass(thing) and thing.__module__.startswith("arbor_inference"):
        for name, method in inspect.getmembers(thing, inspect.isfunction):
            if not name.startswith("_"):
                yield from api(method, f"{path}.{name}")


def surface():
    columns = (f"sql {view}.{column} {kind}" for view, held in VIEWS.items() for column, (kind, _) in held.items())
    exported = (line for name in arbor_inference.__all__ for line in api(getattr(arbor_inference, name), f"api {name}"))
    return {*commands(get_command(app)), *events(), *workbench(), *python(), *exported, *columns}


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
