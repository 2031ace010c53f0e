"""Reading and creating the files that hold a deployment's keys."""

import os
import shlex
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from arbor_eventstore.files import write_atomically
from arbor_schemas.errors import BadInput
from arbor_schemas.model import Model

M = TypeVar("M", bound=Model)

_MAX_BYTES = 1 << 20


def read(path: Path, model: type[M], remedy: str) -> M:
    """Refuses a file that other users can access. `remedy` ends the message for one that is missing or invalid."""
    try:
        with path.open("rb") as file:
            mode = os.fstat(file.fileno()).st_mode
            content = file.read(_MAX_BYTES)
        parsed = model.model_validate_json(content)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}; {remedy}") from None
    except ValidationError as error:
        problem = error.errors()[0]  # the message leaves out its input, which is secret
        field = ".".join(map(str, problem["loc"])) or "its text"
        raise BadInput(f"{path}: {field}: {problem['msg']}; {remedy}") from None
    if mode & 0o077:
        raise BadInput(f"{path} holds keys, and other users can access it; run: chmod 600 {shlex.quote(str(path))}")
    return parsed


def write(path: Path, content: Model | str) -> None:
    """Writes a private file, atomically and durably."""
    text = content if isinstance(content, str) else content.model_dump_json(indent=2) + "\n"
    write_atomically(path, text, private=True)


def create(path: Path, content: Model | str) -> None:
    """Like `write`, but never replaces a file."""
    try:
        path.touch(mode=0o600, exist_ok=False)  # reserves the name
    except OSError as error:
        raise BadInput(f"cannot create {path}: {error.strerror}; choose another path") from None
    try:
        write(path, content)
    except BaseException:
        path.unlink()
        raise
