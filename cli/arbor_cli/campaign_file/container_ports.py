"""Checks that a request to a trial's port will reach the server inside its container."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from arbor_cli.campaign_file.commands import flag_value
from arbor_cli.campaign_file.problems import Problem
from arbor_schemas.spec import Serve

_PORT = "{port}"
DEFAULT_PORTS = {"vllm": "8000", "sglang": "30000", "llama.cpp": "8080"}
_OFFICIAL_IMAGES = ("vllm/vllm-openai", "ggml-org/llama.cpp")  # whose entry point is the server itself
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


def check(serve: Serve) -> None:
    from arbor_profiler.command import wrappers

    container = wrappers.container_options(serve.command)
    if not container:
        return
    options = serve.command[container.start : container.stop]
    network = flag_value(options, "--network", "--net") or ""
    if network == "host":
        if any(_PORT in host for host, _ in _mappings(options)) and not _server_has_placeholder(serve, container):
            raise _problem("uses the host's network, where -p has no effect; remove -p, and write --port {port}")
        return
    server = wrappers.server_words(serve.command[container.stop + 1 :])
    port = flag_value(server, "--port") or _default_port(serve, container)
    mappings = list(_mappings(options))
    is_plain_run = options[0] == "run" and Path(serve.command[container.start - 1]).name != "compose"
    if not mappings and (not is_plain_run or ":" in network or flag_value(options, "--pod")):
        return  # its ports are published somewhere else
    advice = _advice(port, [inside for _, inside in mappings])
    published = [inside for host, inside in mappings if host == _PORT]
    if not published:
        raise _problem(f"does not say where the port goes; {advice}")
    if port and port not in published and "${" not in port + "".join(published):
        raise _problem(f"publishes the container's port {published[0]}, but the server listens on {port}; {advice}")
    if flag_value(server, "--host") in LOOPBACK_HOSTS:
        raise _problem("listens only on the container's loopback, which -p cannot reach; write --host 0.0.0.0")


def _advice(server_port: str | None, mapped_ports: Sequence[str]) -> str:
    if server_port and server_port != _PORT:
        return f"write -p {_PORT}:{server_port}"
    port = mapped_ports[0] if mapped_ports else _PORT
    return f"write -p {_PORT}:{port}, and have the server listen there, as with --port {port}"


def _mappings(options: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The host's port and the container's, from each `-p [ADDRESS:][HOST:]CONTAINER[/tcp]`."""
    for word, next_word in zip_longest(options, options[1:], fillvalue=""):
        if word in ("-p", "--publish"):
            mapping = next_word
        elif word.startswith(("-p", "--publish=")):
            mapping = word.removeprefix("--publish").removeprefix("-p").removeprefix("=")
        else:
            continue
        outside, _, inside = mapping.removesuffix("/tcp").rpartition(":")
        yield outside.rpartition(":")[2], inside


def _server_has_placeholder(serve: Serve, container: range) -> bool:
    from arbor_profiler.command import wrappers

    variables = wrappers.container_variables(serve.command) | serve.env
    return any(_PORT in text for text in (*serve.command[container.stop :], *variables.values()))


def _default_port(serve: Serve, container: range) -> str | None:
    """None where an image, a variable or a file may set another."""
    from arbor_profiler.engines import ENGINES

    words = (*serve.command, *serve.env)
    if any("PORT" in word or "--port" in word or word.startswith(("--config", "--env-file")) for word in words):
        return None
    image, *server = serve.command[container.stop :]
    is_official = any(name in image for name in _OFFICIAL_IMAGES) and not flag_value(words, "--entrypoint")
    return DEFAULT_PORTS.get(serve.engine) if is_official or ENGINES[serve.engine].recognises(server) else None


def _problem(message: str) -> Problem:
    return Problem("serve.command", message)
