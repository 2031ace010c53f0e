"""Turns the user's command and a trial's settings into a command to launch, and one to paste."""

from collections.abc import Sequence

from arbor_profiler.command import options, wrappers
from arbor_profiler.engines import ENGINES
from arbor_profiler.host.ports import LOOPBACK
from arbor_schemas.measurements import Command
from arbor_schemas.settings import ENV, Settings
from arbor_schemas.spec import Serve
from arbor_schemas.survey import Survey

PORT = "{port}"


def configure(serve: Serve, survey: Survey, settings: Settings) -> Command:
    """Applies flags and variables, filling in `{args}` and `{env}`. `{port}` and `${NAME}` stay."""
    flags = Settings()
    env = dict(serve.env)
    for key, value in settings.items():
        if key.startswith(ENV):
            env[key.removeprefix(ENV)] = value if isinstance(value, str) else str(int(value))
        else:
            flags[key] = value
    words = _with_flags(serve.command, survey, flags)
    return Command(words=tuple(wrappers.with_variables(words, env)), env=env)


def on_loopback_port(command: Command, serve: Serve, survey: Survey, port: int) -> Command:
    """The command as it is launched. Where the user wrote `{port}`, any other port is a container's own, and stays."""
    engine = ENGINES[survey.engine]
    address = Settings()
    has_placeholder = any(PORT in text for text in (*command.words, *command.env.values()))
    if not has_placeholder and (engine.takes_address or "--port" in options.read(command.words, survey)):
        address["--port"] = PORT
    if engine.takes_address and not serve.stop and not wrappers.is_inside_shell_word(serve.command):
        address["--host"] = LOOPBACK  # not in a container, whose loopback nothing outside can reach
    words = _with_flags(_restore_args_placeholder(command.words, serve), survey, address)
    return Command(words=tuple(words), env=command.env).with_port(port)


def _with_flags(words: Sequence[str], survey: Survey, flags: Settings) -> list[str]:
    if wrappers.is_inside_shell_word(words):
        return wrappers.with_arguments(words, options.write([], survey, flags))
    start = ENGINES[survey.engine].options_start(words)
    rewritten = [*words[:start], *options.write(words[start:], survey, flags)]
    return wrappers.with_arguments(rewritten, [])  # removes `{args}`


def _restore_args_placeholder(words: tuple[str, ...], serve: Serve) -> tuple[str, ...]:
    """Puts `{args}` back. If the words after it have changed, they are the server's, and flags can go at the end."""
    if wrappers.ARGS not in serve.command:
        return words
    tail = serve.command[serve.command.index(wrappers.ARGS) + 1 :]
    if tail and words[-len(tail) :] == tail:
        return (*words[: -len(tail)], wrappers.ARGS, *tail)
    return words
