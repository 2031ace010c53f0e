"""Files that hold keys."""

import os
import shlex
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from arbor_schemas.errors import BadInput
from arbor_schemas.model import Model

M = TypeVar("M", bound=Model)


def read(path: Path, model: type[M], remedy: str) -> M:
    try:
        with path.open("rb") as file:
            mode, text = os.fstat(file.fileno()).st_mode, file.read(1 << 20)
        found = model.model_validate_json(text)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}; {remedy}") from None
    except ValidationError as error:
        first = error.errors()[0]  # its input is left out, since that is secret
        field = ".".join(map(str, first["loc"])) or "its text"
        raise BadInput(f"{path}: {field}: {first['msg']}; {remedy}") from None
    if mode & 0o077:
        raise BadInput(f"{path} holds keys, and others can use it; run: chmod 600 {shlex.quote(str(path))}")
    return found


def create(path: Path, content: Model | str) -> None:
    """Private from the first byte, durable, and never in place of another file."""
    text = content if isinstance(content, str) else content.model_dump_json(indent=2) + "\n"
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise BadInput(f"cannot create {path}: {error.strerror}; choose another path") from None
    try:
        with os.fdopen(descriptor, "w") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
    except BaseException:
        path.unlink()
        raise
