"""Commands that start the server through something else: a container's client, or a script."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ARGS = "{args}"
ENV = "{env}"
_CONTAINER_CLIENTS = ("docker", "podman", "nerdctl")
_SHELLS = ("sh", "bash", "dash", "zsh")
_SCRIPT_OPTION = re.compile(r"-[elux]*c[elux]*")
# Every other option of `docker run` takes a value.
_SWITCH = re.compile(
    r"-[ditqP]+|--(rm|rmi|replace|init|detach|interactive|tty|quiet|privileged|read-only|publish-all|sig-proxy"
    r"|no-healthcheck|no-hosts|oom-kill-disable|env-host|service-ports|no-deps)"
)


class _Assignment(NamedTuple):
    """A container's `-e NAME=value`."""

    name: str
    value: str
    indexes: range  # of its words in the command


def container_options(words: Sequence[str]) -> range:
    """The indexes of `run` or `exec` and of the options up to the image. Empty if the command starts no container."""
    client = next((i for i, word in enumerate(words) if Path(word).name in _CONTAINER_CLIENTS), len(words))
    verb = next((i for i in range(client, len(words)) if words[i] in ("run", "exec")), len(words))
    index = verb + 1
    while index < len(words):
        word = words[index]
        if word != ENV and not word.startswith("-"):
            return range(verb, index)
        is_one_word = word == ENV or "=" in word or _SWITCH.fullmatch(word)
        index += 1 if is_one_word else 2
    return range(0)


def names_container_client(words: Sequence[str]) -> bool:
    return any(Path(word).name in _CONTAINER_CLIENTS for word in words)


def script_index(words: Sequence[str]) -> int | None:
    """The index of the script in `bash -c SCRIPT`, where the shell may also be a container's entry point."""
    shell = next((i for i, word in enumerate(words) if Path(word.removeprefix("--entrypoint=")).name in _SHELLS), None)
    if shell is None:
        return None
    index = max(shell + 1, index_after_image(words))
    return index + 1 if index + 1 < len(words) and _SCRIPT_OPTION.fullmatch(words[index]) else None


def index_after_image(words: Sequence[str]) -> int:
    """The index of the first word after a container's image, or 0 without a container."""
    options = container_options(words)
    return options.stop + 1 if options else 0


def is_inside_shell_word(words: Sequence[str]) -> bool:
    """Whether the server's command is inside one word, as in `sh -c "serve {args}"`. Flags can then only be added."""
    return any(ARGS in word for word in words if word != ARGS)


def server_words(words: Sequence[str]) -> Sequence[str]:
    """The server's command, split into words if a shell is given it as one."""
    for word in words:
        if ARGS in word and word != ARGS:
            try:
                return shlex.split(word)
            except ValueError:
                break
    return words


def container_variables(words: Sequence[str]) -> dict[str, str]:
    return {assignment.name: assignment.value for assignment in _assignments(words)}


def without_detach(words: Sequence[str]) -> list[str]:
    """Drops a container's `--detach`, so that its output can be read."""
    options = container_options(words)
    return [word for i, word in enumerate(words) if i not in options or word not in ("-d", "--detach")]


def with_arguments(words: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """Puts the arguments at `{args}`, or else at the end."""
    return _fill(words, ARGS, arguments) if any(ARGS in word for word in words) else [*words, *arguments]


def with_variables(words: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Puts the variables at `{env}`. A container inherits none, so without `{env}` they go before its image."""
    if words[0] == ENV:
        words = words[1:]  # the program itself is given the variables
    if not container_options(words):
        return _fill(words, ENV, [f"{name}={value}" for name, value in env.items()])
    overridden = {index for old in _assignments(words) if old.name in env for index in old.indexes}
    words = [word for index, word in enumerate(words) if index not in overridden]
    if not any(ENV in word for word in words):
        words.insert(container_options(words).stop, ENV)
    options = []
    for name, value in env.items():
        if name != "PATH":  # the host's would hide the image's
            options += ["-e", f"{name}={value}"]
    return _fill(words, ENV, options)


def _fill(words: Sequence[str], placeholder: str, replacement: Sequence[str]) -> list[str]:
    """Within a word, as in `sh -c "serve {args}"`, the replacement is quoted for the shell that will read it."""
    filled: list[str] = []
    for word in words:
        if word == placeholder:
            filled += replacement
        else:
            filled.append(word.replace(placeholder, shlex.join(replacement)))
    return filled


def _assignments(words: Sequence[str]) -> list[_Assignment]:
    assignments = []
    for start in container_options(words):
        end = start + (2 if words[start] in ("-e", "--env") else 1)
        match = re.fullmatch(r"(?:-e|--env)=(\w+)=(.*)", "=".join(words[start:end]), re.DOTALL)
        if match:
            assignments.append(_Assignment(match[1], match[2], range(start, end)))
    return assignments
