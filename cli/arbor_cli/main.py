"""The `arbor` command: its subcommands, and its exit codes."""

import gc
import signal
import sys
from typing import Annotated, NoReturn

import typer

from arbor_cli.commands import auditing, deploying, operating, reading, seeing, services, tools
from arbor_cli.errors import BadInput, Failed, Interrupted

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for group in operating, reading, seeing, auditing, tools, deploying, services:
    app.add_typer(group.app)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("arbor", version("arbor-inference"))
        raise typer.Exit


@app.callback()
def arbor(_: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False) -> None:
    """Give Arbor the command that serves your model; get back a faster one, with evidence."""


def main() -> None:
    gc.set_threshold(20_000)  # at the default, a long replay spends a third of its time looking for garbage
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="arbor")
    except BadInput as error:
        _leave(error, 2)
    except (Failed, OSError) as error:
        _leave(error, 1)
    except Interrupted as error:
        _leave(error, 130)


def _leave(error: Exception, code: int) -> NoReturn:
    from arbor_cli.view import text

    text.say(*f"arbor: {error}".split("\n"))
    sys.exit(code)
