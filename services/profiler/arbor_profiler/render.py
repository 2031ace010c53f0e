"""Turns the user's command and a trial's settings into a command to launch, and one to paste."""

from collections.abc import Sequence

from arbor_profiler import options
from arbor_profiler.engines import ENGINES
from arbor_schemas.measurements import Command
from arbor_schemas.settings import ENV, Settings, Value
from arbor_schemas.spec import Serve
from arbor_schemas.survey import Survey

LOOPBACK = "127.0.0.1"
PORT = "{port}"


def configure(serve: Serve, survey: Survey, settings: Settings) -> Command:
    """Apply flags and variables. `{port}` and `${NAME}` stay."""
    flags = {key: value for key, value in settings.items() if not key.startswith(ENV)}
    env = {key.removeprefix(ENV): _text(value) for key, value in settings.items() if key.startswith(ENV)}
    return Command(words=_write(serve.command, survey, flags), env={**serve.env, **env})


def launched(command: Command, serve: Serve, survey: Survey, port: int) -> Command:
    """The command at a port of ours. Where the user wrote `{port}`, any other port is a container's own."""
    engine, address = ENGINES[survey.engine], Settings()
    placed = any(PORT in text for text in (*command.words, *command.env.values()))
    if not placed and (engine.takes_address or "--port" in options.read(command.words, survey)):
        address["--port"] = PORT
    if engine.takes_address and not serve.stop:  # nothing outside a container can reach its loopback
        address["--host"] = LOOPBACK
    return Command(words=_write(command.words, survey, address), env=command.env).at(port)


def _write(words: Sequence[str], survey: Survey, flags: Settings) -> tuple[str, ...]:
    start = ENGINES[survey.engine].options_start(words)
    return (*words[:start], *options.write(words[start:], survey, flags))


def _text(value: Value) -> str:
    return value if isinstance(value, str) else str(int(value))
