"""The `arbor` command: its subcommands, and its exit codes."""

import atexit
import gc
import io
import signal
import sys
from typing import Annotated, NoReturn

import typer

from arbor_cli.commands import deployment
from arbor_cli.commands.campaign import arguments as campaign
from arbor_cli.commands.cleaning import arguments as cleaning
from arbor_cli.commands.exports import arguments as exports
from arbor_cli.commands.history import arguments as history
from arbor_cli.commands.measuring import arguments as measuring
from arbor_cli.commands.planning import arguments as planning
from arbor_cli.commands.reports import arguments as reports
from arbor_cli.commands.serve import arguments as serve
from arbor_cli.commands.shipping import arguments as shipping
from arbor_cli.commands.steering import arguments as steering
from arbor_cli.commands.tools import arguments as tools
from arbor_schemas.errors import BadInput, Failed, Interrupted, Unmet

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for group in (
    campaign,
    steering,
    planning,
    measuring,
    history,
    reports,
    shipping,
    exports,
    cleaning,
    tools,
    deployment,
    serve,
):
    app.add_typer(group.app)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print("arbor", version("arbor-inference"))
        raise typer.Exit


@app.callback()
def arbor(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Give Arbor the command that serves your model; get back a faster one, with evidence."""
    _import_nats_without_websockets()


def _import_nats_without_websockets() -> None:
    """nats-py imports aiohttp for them if it can, which is a third of a command's start."""
    if "aiohttp" in sys.modules:
        return
    sys.modules["aiohttp"] = None  # type: ignore[assignment]
    try:
        import nats  # noqa: F401
    finally:
        del sys.modules["aiohttp"]


def main() -> None:
    gc.set_threshold(20_000)  # at the default, a long replay spends a third of its time looking for garbage
    atexit.register(gc.freeze)  # and every command would search all its objects for garbage as it exits
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a character of the user's text
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="arbor")
    except BadInput as error:
        _exit_with_error(error, 2)
    except (Failed, OSError) as error:
        _exit_with_error(error, 1)
    except Unmet as error:
        _exit_with_error(error, 4)
    except Interrupted as error:
        _exit_with_error(error, 130)


def _exit_with_error(error: Exception, code: int) -> NoReturn:
    from arbor_cli.view import text

    text.print_notice(*f"arbor: {error}".split("\n"))
    sys.exit(code)
