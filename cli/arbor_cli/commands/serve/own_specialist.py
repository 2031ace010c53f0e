"""`arbor serve specialist` with a command or a class of the user's own."""

import runpy
import shutil
from functools import partial
from pathlib import Path
from typing import get_args

from arbor_cli.campaign_file import commands
from arbor_cli.campaign_file.problems import suggest_choices
from arbor_cli.commands.serve.serving import AppFactory
from arbor_schemas.actions import Domain
from arbor_schemas.errors import BadInput
from arbor_schemas.events import SpecialistAnnounced
from arbor_specialists import Specialist, external, service


def load(name: str | None, domain: str | None, command: str | None, class_: str | None) -> AppFactory:
    if (command is None) == (class_ is None):
        raise BadInput("a specialist of your own needs either --command or --class")
    if class_ is not None:
        specialist = _instance(class_)
        name = name or getattr(specialist, "name", type(specialist).__name__)
        domain = domain or specialist.domain
        editor = external.class_editor(specialist)
    else:
        words = _words(command or "")
        editor = external.command_editor(words)
        name = name or Path(words[0]).name
    domain = domain or "kernel"
    if domain not in get_args(Domain):
        raise BadInput(f"--domain: not known; {suggest_choices(domain, get_args(Domain))}")
    announcement = SpecialistAnnounced.model_validate({"name": str(name)[:64], "domains": [domain]})
    return partial(service.create_own_app, announcement=announcement, worker=external.source_copy_worker(editor))


def _words(command: str) -> list[str]:
    """It will run in a copy of the source, so its program, and a script just after that, are found from here."""
    try:
        words = commands.split(command)
    except ValueError as error:
        raise BadInput(f"--command: {error}") from None
    program = shutil.which(words[0]) if words else None
    if program is None:
        raise BadInput("--command: its program was not found; install it, or give its path")
    script = [str(Path(word).absolute()) if len(word) < 200 and Path(word).is_file() else word for word in words[1:2]]
    return [str(Path(program).absolute()), *script, *words[2:]]


def _instance(target: str) -> Specialist:
    file, _, name = target.rpartition(":")
    try:
        found = runpy.run_path(file).get(name) if file else None
        if isinstance(found, type) and issubclass(found, Specialist):
            return found()
    except Exception as error:  # the user's code can raise anything
        raise BadInput(f"--class: {file} could not be loaded: {type(error).__name__}: {error}") from None
    raise BadInput("--class: expected FILE:CLASS, naming a subclass of arbor_specialists.Specialist")
