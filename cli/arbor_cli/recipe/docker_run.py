"""The options of the user's own `docker run`."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from arbor_profiler.command import wrappers

_LONG_NAMES = {
    "-e": "--env", "-v": "--volume", "-p": "--publish", "-u": "--user", "-w": "--workdir", "-m": "--memory",
    "-l": "--label", "-h": "--hostname", "--net": "--network",
}  # fmt: skip


class Mount(NamedTuple):
    source: str  # a path of the host, or a volume's name
    target: str
    read_only: bool = False

    @property
    def is_volume(self) -> bool:
        return bool(re.fullmatch(r"\w[\w.-]*", self.source))


class Option(NamedTuple):
    name: str  # the long one
    value: str | None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name} {self.value}"


class DockerRun(NamedTuple):
    is_plain_run: bool  # with `exec` or `compose run`, the container is defined elsewhere
    options: tuple[Option, ...]  # all but the mounts
    mounts: tuple[Mount, ...]
    image: str

    def values(self, name: str) -> list[str]:
        return [option.value for option in self.options if option.name == name and option.value is not None]


def parse(words: Sequence[str]) -> DockerRun | None:
    """None if the command starts no container."""
    span = wrappers.container_options(words)
    if not span:
        return None
    others, mounts = [], []
    for option in _options(words[span.start + 1 : span.stop]):
        if mount := _mount(option):
            mounts.append(mount)
        else:
            others.append(option)
    is_plain_run = words[span.start] == "run" and "compose" not in words[: span.start]
    return DockerRun(is_plain_run, tuple(others), tuple(mounts), words[span.stop])


def _options(words: Sequence[str]) -> Iterator[Option]:
    for index, word in enumerate(words):
        if not word.startswith("-"):
            continue
        name, equals, attached = word.partition("=")
        following = next((value for value in words[index + 1 : index + 2] if not value.startswith("-")), None)
        yield Option(_LONG_NAMES.get(name, name), attached if equals else following)


def _mount(option: Option) -> Mount | None:
    """None also for a mount with more to it than a `Mount` holds."""
    if option.name == "--volume" and option.value:
        match = re.fullmatch(r"([^:]+):([^:]+)(?::(ro|rw))?", option.value)
        return Mount(match[1], match[2], match[3] == "ro") if match else None
    if option.name != "--mount" or not option.value:
        return None
    fields = {key: value for key, _, value in (field.partition("=") for field in option.value.split(","))}
    source = fields.get("source") or fields.get("src")
    target = fields.get("target") or fields.get("dst") or fields.get("destination")
    read_only = fields.get("readonly", fields.get("ro")) in ("", "true", "1")
    return Mount(source, target, read_only) if source and target else None
