"""A campaign runs as its file was at the start. If that file has been edited since, `resume` says so.

The home keeps the file's path, and a digest of each field: a field's text may hold a secret.
"""

import hashlib
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from arbor_cli import campaign_file
from arbor_cli.campaign_file.document import Document
from arbor_cli.campaign_file.problems import Problem
from arbor_cli.home import Home
from arbor_eventstore.files import write_atomically
from arbor_schemas.errors import BadInput
from arbor_schemas.spec import Spec
from arbor_schemas.state import State
from arbor_schemas.units import format_duration


class _Remembered(BaseModel):
    path: Path
    digests: dict[str, str]  # by field, such as `goal.accuracy.max_kl`


def remember(home: Home, campaign: str, path: Path) -> None:
    if path.is_file():  # a pipe can be read only once
        remembered = _Remembered(path=path, digests=_digests(path, campaign))
        write_atomically(_record(home, campaign), remembered.model_dump_json(), private=True, durable=False)


def notices(home: Home, state: State) -> list[str]:
    """Empty if the file is as it was or is gone, or if the campaign was not started from a file in this home."""
    try:
        remembered = _Remembered.model_validate_json(_record(home, state.id).read_bytes())
    except (OSError, ValueError):
        return []
    path = remembered.path
    if not path.is_file():
        return []
    heading = f"{path} has been edited since the campaign started, and resume does not apply edits"
    try:
        digests = _digests(path, state.id)
        fields = sorted({field for field, _ in digests.items() ^ remembered.digests.items()})
        if not fields:
            return []
        edited = campaign_file.load(path, fleet=True).spec  # as for a fleet, so that nothing is run to check it
    except (Problem, BadInput):
        return [f"{heading}. It is not valid now; see: arbor check {shlex.quote(str(path))}"]
    lines = list(_differences(state, edited, fields, path))
    return [f"{heading}:", *lines] if lines else []


def _differences(state: State, edited: Spec, fields: list[str], path: Path) -> Iterator[str]:
    """Against what is in force, so an edit that a steering has already made is not listed."""
    in_force, in_file = _flat(campaign_file.as_file(state.spec)), _flat(campaign_file.as_file(edited))
    differing = [field for field in fields if in_force.get(field) != in_file.get(field)]
    for field in differing:
        yield f"  {field}: {_shown(in_force.get(field))} in the campaign, {_shown(in_file.get(field))} in the file"
    options = _steering_options(state.spec, edited)
    if steerable := [field for field in differing if field in options]:
        words = [word for field in steerable for word in options[field]]
        if state.result and not {"--budget", "--launches"} & set(words):
            words += ["--budget", "1h"]
        yield f"To apply {', '.join(steerable)}: {shlex.join(['arbor', 'steer', state.id, *words])}"
    if others := [field for field in differing if field not in options]:
        yield f"To apply {', '.join(others)}, start a new campaign: arbor run {shlex.quote(str(path))}"


def _steering_options(in_force: Spec, edited: Spec) -> dict[str, list[str]]:
    """By field, for the edits that `arbor steer` can make. It takes no budget away, and lifts no freeze."""
    options = {"goal.accuracy.max_kl": ["--max-kl", f"{edited.goal.accuracy.max_kl:g}"]}
    if (seconds := edited.budget.time - in_force.budget.time) > 0:
        options["budget.time"] = ["--budget", format_duration(round(seconds, 3))]
    if (launches := edited.budget.launches - in_force.budget.launches) > 0:
        options["budget.launches"] = ["--launches", str(launches)]
    if set(edited.goal.frozen) > set(in_force.goal.frozen):
        options["goal.frozen"] = [f"--ban={item}" for item in edited.goal.frozen if item not in in_force.goal.frozen]
    return options


def _shown(value: object) -> str:
    if value is None:
        return "not set"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _digests(path: Path, salt: str) -> dict[str, str]:
    fields = _flat(Document(path).data)
    return {name: hashlib.sha256(json.dumps([salt, value]).encode()).hexdigest() for name, value in fields.items()}


def _flat(data: Any, name: str = "") -> dict[str, Any]:
    if not isinstance(data, dict):
        return {name.removeprefix("."): data}
    return {field: leaf for key, value in data.items() for field, leaf in _flat(value, f"{name}.{key}").items()}


def _record(home: Home, campaign: str) -> Path:
    return home.folder("files") / f"{campaign}.json"
