"""Keeps a profiler's folder from growing. Whatever is deleted can be made again from the log."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from arbor_profiler.source.builds import Builds
from arbor_schemas.settings import Settings
from arbor_schemas.state import State
from arbor_schemas.views.answer_files import is_named_by_answer

_SPARE_BUILDS = 4  # kept beyond those in use, since the search comes back to them
USERS_SUFFIX = ".users"  # FILE.users/ holds an empty folder for each campaign that uses the prepared FILE


def mark_in_use(campaign: str, values: Iterable[object], folder: Path) -> None:
    """Marks the prepared files among settings' `values`. Campaigns share them, and the last to end deletes them."""
    for value in values:
        file = Path(str(value))
        if file.parent == folder.absolute():
            Path(f"{file}{USERS_SUFFIX}", campaign).mkdir(parents=True, exist_ok=True)


def remove_unused_builds(state: State, folder: Path) -> None:
    """Deletes the builds that are not in use, except the few most recent."""
    builds = Builds.of(state, folder)
    needed = {builds.folder_for(settings, state.patches(settings)) for settings in _settings_in_use(state)}
    unused = [build for build in builds.most_recent_first() if build not in needed]
    for build in unused[_SPARE_BUILDS:]:
        builds.remove(build)


def _settings_in_use(state: State) -> list[Settings]:
    in_use: list[Settings] = [{}, state.nodes[state.baseline].settings]
    in_use += [node.settings for node in state.open_nodes]
    in_use += [trial.settings for trial in state.pending]
    for task in state.tasks:
        if task.in_progress:
            in_use += [task.settings, task.settings | {task.key: True}]  # without its patch, and with it
    return in_use


def remove_campaign_files(state: State, folder: Path) -> None:
    """Deletes a finished campaign's builds, workspaces and prepared files, except a file that an answer names."""
    shutil.rmtree(Builds.of(state, folder).folder, ignore_errors=True)
    for workspace in folder.glob(f"workspaces/{state.id}-*"):
        shutil.rmtree(workspace, ignore_errors=True)
    for users in folder.glob(f"*{USERS_SUFFIX}"):
        file = users.with_suffix("")
        if not is_named_by_answer(state, file.name):
            with suppress(OSError):
                (users / state.id).rmdir()
                users.rmdir()  # fails while another campaign uses the file
                file.unlink()
