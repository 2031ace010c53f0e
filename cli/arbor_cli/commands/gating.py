"""`--require`: from what was typed to the exit code."""

from collections.abc import Sequence
from typing import Any, get_args

from arbor_schemas.errors import BadInput, Failed, Unmet
from arbor_schemas.spec import Spec
from arbor_schemas.state import State
from arbor_schemas.views.requirements import Requirement, impossible, unmet

Required = Sequence[Requirement]

_NAMES: tuple[Requirement, ...] = get_args(Requirement)


def parse(options: list[str] | None) -> Required:
    """An empty name is refused: in a script, it is a variable that was never set."""
    names = {name.strip().lower() for option in options or () for name in option.split(",")}
    if not names <= set(_NAMES):
        raise BadInput("--require takes any of gain, limits and accuracy, as in --require gain,accuracy")
    return [name for name in _NAMES if name in names]


def check_possible(required: Required, spec: Spec, mode: str) -> None:
    """Before any launch is spent on it."""
    for name in required:
        if reason := impossible(name, spec, mode):
            raise BadInput(f"--require {name}: {reason}")


def as_json(state: State, required: Required) -> dict[str, Any]:
    return {"unmet": unmet(state, required)} if required else {}


def enforce(state: State, required: Required, failure: Sequence[str] = ()) -> None:
    """`failure` says why the campaign has no result, which is an error also where nothing is required."""
    if reasons := unmet(state, required):
        lines = [f"  {name}: {reason}" for name, reason in reasons.items()]
        raise Unmet("\n".join([f"campaign {state.id} does not show what --require asks for", *lines, *failure]))
    if failure:
        raise Failed("\n".join(failure))
