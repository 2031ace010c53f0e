"""Checks that a campaign's commands leave Arbor a place for the port, the flags and the build options."""

from arbor_cli.campaign_file import container_ports
from arbor_cli.campaign_file.commands import flag_value
from arbor_cli.campaign_file.problems import Problem
from arbor_schemas import build_commands
from arbor_schemas.spec import Serve, Spec


def check_wrapper(spec: Spec) -> None:
    """For a server that is started through a container or a quoted shell command."""
    from arbor_profiler.command import wrappers

    serve = spec.serve
    words = serve.command
    container = wrappers.container_options(words)  # the positions of the container's options, which the image follows
    for placeholder in (wrappers.ARGS, wrappers.ENV):
        if sum(word.count(placeholder) for word in words) > 1:
            raise Problem("serve.command", f"contains {placeholder} twice; keep the one where changes should go")
    if wrappers.ARGS in words[: container.stop + 1] or words == (wrappers.ENV,):
        raise Problem("serve.command", "has a placeholder too early; {args} goes after the program, or the image")
    if container and wrappers.ENV in words[container.stop :]:
        raise Problem("serve.command", "has {env} after the image; put it among the container's options")
    if container and not serve.stop:
        raise Problem(
            "serve.stop",
            "is needed, since a container outlives its client; start it with --name trial, "
            "and write stop: docker rm -f trial",
        )
    container_ports.check(serve)
    _check_quoted_script(spec)


def _check_quoted_script(spec: Spec) -> None:
    """A shell ignores flags that are added after its script."""
    from arbor_profiler.command import wrappers

    serve = spec.serve
    index = wrappers.script_index(serve.command)
    passes_flags_on = index is None or any(text in serve.command[index] for text in (wrappers.ARGS, "$@", "$*", "${@}"))
    gets_flags = serve.engine != "custom" or any(knob.flag for knob in spec.knobs)
    needs_port = wrappers.is_inside_shell_word(serve.command) or not passes_flags_on
    if (gets_flags and not passes_flags_on) or (needs_port and not _has_port_placeholder(serve)):
        raise Problem(
            "serve.command",
            "starts the server from a quoted script; write {args} and {port} inside the quotes, "
            'as in bash -c "SERVER --port {port} {args}"',
        )


def check_build_options(spec: Spec) -> None:
    if any(knob.build for knob in spec.knobs) and not build_commands.takes_options(spec.serve):
        raise Problem("knobs", "a build option needs serve.build to be cmake --build, or to contain {options}")


def check_port(serve: Serve) -> None:
    """Arbor knows the port flag of every engine but a custom one."""
    if serve.engine == "custom" and not _has_port_placeholder(serve) and not flag_value(serve.command, "--port"):
        raise Problem(
            "serve.command",
            "does not say where the server's port goes; write {port} there, as in --port {port}, "
            "or set serve.engine if it wraps a known engine",
        )


def _has_port_placeholder(serve: Serve) -> bool:
    return any("{port}" in text for text in (*serve.command, *serve.env.values()))
