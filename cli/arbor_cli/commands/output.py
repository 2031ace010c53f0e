"""Where `-o` sends an export or a report."""

import os
import secrets
import sys
from collections.abc import Iterable
from pathlib import Path

from arbor_schemas.errors import BadInput

_STANDARD = ("-", "/dev/stdout")


def check(option: str, json: bool) -> None:
    if json and option in _STANDARD:
        raise BadInput("--json and -o - both need standard output; give -o a file, or leave --json out")


def target(option: str, name: str) -> Path | None:
    """None for standard output. In a folder, the file is called `name`."""
    if option in _STANDARD:
        return None
    path = Path(option).expanduser()
    return path / name.replace("/", "_") if path.is_dir() or option.endswith("/") else path


def save(lines: Iterable[str], file: Path | None) -> None:
    """To standard output, or to a file that appears whole or not at all."""
    content = (line.encode() + b"\n" for line in lines)
    if file is None:
        sys.stdout.buffer.writelines(content)
        return
    try:
        if file.exists() and not file.is_file():  # a pipe or a device must not be replaced
            with file.open("wb") as stream:
                stream.writelines(content)
        else:
            _replace(file.resolve(), content)
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}; give -o another place") from None


def _replace(file: Path, content: Iterable[bytes]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".arbor-{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as stream:
            if file.exists():
                draft.chmod(file.stat().st_mode)
            stream.writelines(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
