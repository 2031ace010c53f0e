"""The shell commands that a report shows. It is read on other machines, so each command names its folder."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from arbor_cli.view import frontier
from arbor_cli.view.shell import shell_line
from arbor_schemas import build_commands
from arbor_schemas.measurements import Command
from arbor_schemas.members import fingerprint
from arbor_schemas.settings import PREPARE, Settings, Value, describe
from arbor_schemas.state import State
from arbor_schemas.views import summary
from arbor_schemas.views.changes import changes
from arbor_schemas.views.frontier import Segment
from arbor_schemas.views.handed_back import as_written

PREPARED_MODEL = (
    "The command names a model file that Arbor prepared on the host that was measured. "
    "To serve elsewhere, copy that file too."
)


class ChangeRow(NamedTuple):
    setting: str
    before: str | None  # None if it was not set, and its default is not known
    after: str
    described: str  # the setting with its new value, as the list of effects names it


def change_rows(state: State, settings: Settings) -> list[ChangeRow]:
    rows = []
    for change in changes(state, settings):
        key, old, new = change["setting"], change["from"], change["to"]
        rows.append(
            ChangeRow(describe({key: True}), None if old is None else _shown(old), _shown(new), describe({key: new}))
        )
    return rows


def _shown(value: Value) -> str:
    return {True: "on", False: "off"}[value] if isinstance(value, bool) else value


def serve_command(state: State) -> str:
    return _script(state.spec.serve.cwd, [summary.best_command(state)])


def segment_script(state: State, segment: Segment) -> str:
    return _script(state.spec.serve.cwd, [segment.command])


def segment_build_script(state: State, segment: Segment) -> str:
    steps = frontier.build_steps(state, segment, f"{state.id}.patch")
    return _script(state.spec.serve.source or ".", steps) if steps else ""


def uses_prepared_model(state: State) -> bool:
    nodes = {summary.best_node(state), *(segment.node for segment in frontier.shown_segments(state))}
    return any(key.startswith(PREPARE) for node in nodes for key in state.nodes[node].settings)


def original_command(state: State) -> str:
    serve = state.spec.serve
    return _script(serve.cwd, [as_written(serve)])


def build_script(state: State) -> str:
    """Empty if the result needs no build of its own."""
    serve = state.spec.serve
    settings = state.nodes[summary.best_node(state)].settings
    patch_file = f"{state.id}.patch" if state.patches(settings) else None
    steps = build_commands.rebuild_commands(serve, settings, patch_file)
    return _script(serve.source or ".", steps) if steps else ""


def log_command(state: State, digest: str) -> str:
    """Prints a launch's whole log, which is an artifact."""
    export = shlex.join(["arbor", "export", state.id, "--artifacts", "-o", "-"])
    return f"{export} | jq -j {shlex.quote(f'select(.artifact == {json.dumps(digest)}).text')}"


def audit_command(state: State) -> str:
    words = ("arbor", "audit", f"{state.id}.jsonl", "--root", fingerprint(state.started.root_key))
    return _script(".", [Command(words=words)])


def _script(folder: str, commands: Sequence[Command]) -> str:
    if folder != ".":
        commands = [Command(words=("cd", folder)), *commands]
    return " &&\n".join(_abbreviate_home(shell_line(command, ".")) for command in commands)


def _abbreviate_home(line: str) -> str:
    """Writes ~ for the home folder where a shell expands it: at the start of a word, outside quotes."""
    home = re.escape(str(Path.home()))
    quoted_or_home = rf"""(?P<quoted>'[^']*'|"[^"]*")|(?<!\S){home}(?=/| |$)"""
    return re.sub(quoted_or_home, lambda match: match["quoted"] or "~", line)
