"""Commands that start the server through something else: a container's client, or a script."""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

ARGS, ENV = "{args}", "{env}"
_CLIENTS = ("docker", "podman", "nerdctl")
# Every other option of `docker run` takes a value.
_SWITCH = re.compile(
    r"-[ditqP]+|--(rm|rmi|replace|init|detach|interactive|tty|quiet|privileged|read-only|publish-all|sig-proxy"
    r"|no-healthcheck|no-hosts|oom-kill-disable|env-host|service-ports|no-deps)"
)


def container(words: Sequence[str]) -> range:
    """Where the options of `docker run` or `exec` are; the image follows them. False if there is no container."""
    client = next((i for i, word in enumerate(words) if Path(word).name in _CLIENTS), len(words))
    verb = next((i for i in range(client, len(words)) if words[i] in ("run", "exec")), len(words))
    index = verb + 1
    while index < len(words) and (words[index].startswith("-") or words[index] == ENV):
        index += 1 if words[index] == ENV or "=" in words[index] or _SWITCH.fullmatch(words[index]) else 2
    return range(verb, index) if index < len(words) else range(0)


def inner_start(words: Sequence[str]) -> int:
    """The index of the first word after a container's image, else 0."""
    options = container(words)
    return options.stop + 1 if options else 0


def quoted(words: Sequence[str]) -> bool:
    """Whether the server's command is one word of a shell's, which can only be added to."""
    return any(ARGS in word for word in words if word != ARGS)


def unquoted(words: Sequence[str]) -> Sequence[str]:
    """The server's own words, where a shell is given them as one."""
    with suppress(ValueError):
        return next((shlex.split(word) for word in words if ARGS in word and word != ARGS), words)
    return words


def variables(words: Sequence[str]) -> dict[str, str]:
    """Those that the command gives its container."""
    return {name: value for name, value, _ in _assignments(words)}


def attached(words: Sequence[str]) -> list[str]:
    """Without `--detach`, so that a container's output is seen."""
    options = container(words)
    return [word for i, word in enumerate(words) if i not in options or word not in ("-d", "--detach")]


def with_arguments(words: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """At `{args}`, else at the end."""
    return _fill(words, ARGS, arguments) if any(ARGS in word for word in words) else [*words, *arguments]


def with_variables(words: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """At `{env}`. A container inherits nothing, so it gets them before its image even without one."""
    if words[0] == ENV:
        words = words[1:]  # the program itself is given the variables
    if not container(words):
        return _fill(words, ENV, [f"{name}={value}" for name, value in env.items()])
    replaced = {index for name, _, place in _assignments(words) if name in env for index in place}
    words = [word for index, word in enumerate(words) if index not in replaced]
    if not any(ENV in word for word in words):
        words.insert(container(words).stop, ENV)
    passed = [f"{name}={value}" for name, value in env.items() if name != "PATH"]  # the host's would hide the image's
    return _fill(words, ENV, [word for assignment in passed for word in ("-e", assignment)])


def _fill(words: Sequence[str], placeholder: str, filling: Sequence[str]) -> list[str]:
    """Within a word, as in `sh -c "serve {args}"`, the filling is quoted for the shell that will read it."""
    quoted = shlex.join(filling)
    return [new for word in words for new in (filling if word == placeholder else [word.replace(placeholder, quoted)])]


def _assignments(words: Sequence[str]) -> list[tuple[str, str, range]]:
    found = []
    for index in container(words):
        length = 2 if words[index] in ("-e", "--env") else 1
        if match := re.fullmatch(r"(?:-e|--env)=(\w+)=(.*)", "=".join(words[index : index + length]), re.DOTALL):
            found.append((match[1], match[2], range(index, index + length)))
    return found
