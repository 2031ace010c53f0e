"""Where `-o` sends an export or a report."""

import sys
from collections.abc import Iterable
from pathlib import Path

from arbor_eventstore.files import atomic_writer
from arbor_schemas.errors import BadInput

_STDOUT_NAMES = ("-", "/dev/stdout")


def check_stdout_is_free(option: str, json: bool) -> None:
    """Refuses an `-o` that would share standard output with `--json`."""
    if json and option in _STDOUT_NAMES:
        raise BadInput("--json and -o - both need standard output; give -o a file, or leave --json out")


def resolve_file(option: str, name: str) -> Path | None:
    """The file that `-o` names, or None for standard output. If `-o` names a folder, the file is `name` inside it."""
    if option in _STDOUT_NAMES:
        return None
    path = Path(option).expanduser()
    if path.is_dir() or option.endswith("/"):
        return path / name.replace("/", "_")
    return path


def save(lines: Iterable[str], file: Path | None) -> None:
    """Writes to standard output if `file` is None. A regular file is replaced atomically."""
    content = (line.encode() + b"\n" for line in lines)
    if file is None:
        sys.stdout.buffer.writelines(content)
        return
    try:
        _write(file, content)
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}; give -o another path") from None


def _write(file: Path, content: Iterable[bytes]) -> None:
    if file.exists() and not file.is_file():  # a pipe or a device must not be replaced
        with file.open("wb") as stream:
            stream.writelines(content)
        return
    destination = file.resolve()  # a symlink stays, and its target is replaced
    destination.parent.mkdir(parents=True, exist_ok=True)
    with atomic_writer(destination) as stream:
        stream.writelines(content)
