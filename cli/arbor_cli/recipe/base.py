"""What every format is given, and gives back."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from arbor_cli.printable import escape_unprintable
from arbor_schemas.measurements import Command


@dataclass(frozen=True)
class Options:
    file: Path | None = None  # where the recipe will be written
    image: str | None = None
    load: float | None = None  # picks one of a frontier's commands
    config: Path | None = None  # this machine's copy of the file that the server's `--config` names


@dataclass(frozen=True)
class Recipe:
    title: str  # where it comes from, and what it gains
    text: str
    notes: tuple[str, ...] = ()  # what the format cannot hold, and what the user must do about it
    start: Command | None = None  # starts the server from a config file
    holds_secret: bool = False  # only the user's own file can


def comments(lines: Iterable[str]) -> str:
    """For a shell and for YAML. A line break in the user's text would end the comment, so it is escaped."""
    return "".join(f"# {escape_unprintable(line)}\n" for line in lines)
