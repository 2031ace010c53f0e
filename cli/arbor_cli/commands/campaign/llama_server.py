"""Finds the `llama-server` that a campaign runs."""

import shutil

from arbor_cli.local import programs
from arbor_schemas.spec import Spec


def with_program_path(spec: Spec) -> Spec:
    """A bare `llama-server` becomes the path of the one that Arbor is set to use, or has fetched."""
    serve = spec.serve
    name = "llama-server"
    if serve.command[0] != name:
        return spec
    if "PATH" in serve.env and shutil.which(name, path=serve.env["PATH"]):
        return spec
    program = str(programs.find(name))
    if program == shutil.which(name):
        return spec
    serve = serve.model_copy(update={"command": (program, *serve.command[1:])})
    return spec.model_copy(update={"serve": serve})
