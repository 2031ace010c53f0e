"""Turns the user's command and a trial's settings into a command to launch, and one to paste."""

from collections.abc import Sequence

from arbor_profiler.command import options, wrappers
from arbor_profiler.engines import ENGINES
from arbor_profiler.host.ports import LOOPBACK
from arbor_schemas.measurements import Command
from arbor_schemas.settings import ENV, Settings, Value
from arbor_schemas.spec import Serve
from arbor_schemas.survey import Survey

PORT = "{port}"


def configure(serve: Serve, survey: Survey, settings: Settings) -> Command:
    """Apply flags and variables, filling `{args}` and `{env}`. `{port}` and `${NAME}` stay."""
    flags = {key: value for key, value in settings.items() if not key.startswith(ENV)}
    env = serve.env | {key.removeprefix(ENV): _text(value) for key, value in settings.items() if key.startswith(ENV)}
    return Command(words=tuple(wrappers.with_variables(_write(serve.command, survey, flags), env)), env=env)


def launched(command: Command, serve: Serve, survey: Survey, port: int) -> Command:
    """The command at a port of ours. Where the user wrote `{port}`, any other port is a container's own."""
    engine, address = ENGINES[survey.engine], Settings()
    placed = any(PORT in text for text in (*command.words, *command.env.values()))
    if not placed and (engine.takes_address or "--port" in options.read(command.words, survey)):
        address["--port"] = PORT
    if engine.takes_address and not serve.stop and not wrappers.quoted(serve.command):
        address["--host"] = LOOPBACK  # not in a container, whose loopback nothing outside can reach
    return Command(words=tuple(_write(_reopened(command.words, serve), survey, address)), env=command.env).at(port)


def _write(words: Sequence[str], survey: Survey, flags: Settings) -> list[str]:
    if wrappers.quoted(words):
        return wrappers.with_arguments(words, options.write([], survey, flags))
    start = ENGINES[survey.engine].options_start(words)
    return wrappers.with_arguments([*words[:start], *options.write(words[start:], survey, flags)], [])


def _reopened(words: tuple[str, ...], serve: Serve) -> tuple[str, ...]:
    """With `{args}` back in its place. If what followed it has changed, that is the server's, and the end will do."""
    tail = serve.command[serve.command.index(wrappers.ARGS) + 1 :] if wrappers.ARGS in serve.command else ()
    return (*words[: -len(tail)], wrappers.ARGS, *tail) if tail and words[-len(tail) :] == tail else words


def _text(value: Value) -> str:
    return value if isinstance(value, str) else str(int(value))
