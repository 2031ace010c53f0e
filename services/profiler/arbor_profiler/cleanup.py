"""Keeps a profiler's folder from growing. All that goes can be made again from the log, where the evidence is."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from arbor_profiler.source.builds import Builds
from arbor_schemas.state import State
from arbor_schemas.views import summary

_SPARE = 4  # builds kept beyond those in use, since the search comes back to them
_USERS = ".users"


def used(campaign: str, values: Iterable[object], folder: Path) -> None:
    """Campaigns share prepared files, and the last to let go of one clears it away."""
    for file in (Path(str(value)) for value in values):
        if file.parent == folder.absolute():
            Path(f"{file}{_USERS}", campaign).mkdir(parents=True, exist_ok=True)


def trim(state: State, folder: Path) -> None:
    builds = Builds.of(state, folder)
    nodes = (state.nodes[state.baseline], *state.open_nodes)
    wanted = [{}, *(node.settings for node in nodes), *(trial.settings for trial in state.pending)]
    wanted += [task.settings | added for task in state.tasks if task.unsettled for added in ({}, {task.key: True})]
    needed = {builds.place_of(settings, state.patches(settings)) for settings in wanted}
    for copy in [copy for copy in builds.latest_first() if copy not in needed][_SPARE:]:
        (copy / "built").unlink(missing_ok=True)
        shutil.rmtree(copy, ignore_errors=True)


def ended(state: State, folder: Path) -> None:
    """A result names the user's own tree, and may name a prepared file: that one stays."""
    shutil.rmtree(Builds.of(state, folder).folder, ignore_errors=True)
    for workspace in folder.glob(f"workspaces/{state.id}-*"):
        shutil.rmtree(workspace, ignore_errors=True)
    handed_back = " ".join(summary.best(state).words)
    for users in folder.glob(f"*{_USERS}"):
        if (file := users.with_suffix("")).name not in handed_back:
            with suppress(OSError):
                (users / state.id).rmdir()
                users.rmdir()  # which fails while another campaign has it
                file.unlink()
