"""Run one service, or a broker."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from arbor_schemas.members import Role

app = typer.Typer()
serve = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Run one service for every campaign, or a broker."
)
app.add_typer(serve, name="serve")

Credentials = Annotated[Path | None, typer.Option(metavar="FILE", help="Join a deployment; from arbor enroll.")]
Health = Annotated[
    int | None, typer.Option(metavar="PORT", min=1, max=65535, help="Answer health checks over HTTP, on loopback.")
]
ForRun = Annotated[str | None, typer.Option("--for-run", hidden=True)]


@serve.command()
def orchestrator(credentials: Credentials = None, health: Health = None, for_run: ForRun = None) -> None:
    """Decide what to try, and propose what to keep."""
    _serve("orchestrator", credentials, health, for_run)


@serve.command()
def critic(credentials: Credentials = None, health: Health = None, for_run: ForRun = None) -> None:
    """Review every trial, and vote on what to keep."""
    _serve("critic", credentials, health, for_run)


@serve.command()
def profiler(
    credentials: Credentials = None,
    health: Health = None,
    for_run: ForRun = None,
    workbench: Annotated[
        str | None, typer.Option(metavar="HOST[:PORT]", help="Where specialists reach this host. Default: loopback.")
    ] = None,
) -> None:
    """Launch and measure servers on this host's devices."""
    _serve("profiler", credentials, health, for_run, workbench)


@serve.command()
def specialist(
    credentials: Credentials = None,
    health: Health = None,
    for_run: ForRun = None,
    campaign: Annotated[
        str | None, typer.Option(metavar="ID", help="Serve only this campaign, and exit when it has finished.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="For a specialist of your own: its name.")] = None,
    domain: Annotated[str | None, typer.Option(help="kernel, framework, communication, compiler or dispatch.")] = None,
    command: Annotated[str | None, typer.Option(help="Run this for each task, in a copy of the source.")] = None,
    class_: Annotated[str | None, typer.Option("--class", metavar="FILE:CLASS", help="Or call this class.")] = None,
) -> None:
    """Offer and build changes: the playbooks and Claude, or a specialist of your own."""
    if not any(option is not None for option in (name, domain, command, class_)):
        return _serve("specialist", credentials, health, for_run, campaign=campaign)
    with suppress(KeyboardInterrupt):
        from arbor_cli.commands.serve import own_specialist, serving

        options = serving.Options(credentials, for_run, health, None, campaign)
        serving.serve("specialist", options, own_specialist.load(name, domain, command, class_))
    return None


@serve.command()
def broker(
    folder: Annotated[Path, typer.Argument(help="A broker's folder from arbor init, as DIR/broker-1.")],
    allow_old_server: Annotated[
        bool, typer.Option("--allow-old-server", help="Run a nats-server with known security holes.")
    ] = False,
) -> None:
    """Run one of a deployment's nats-servers."""
    with suppress(KeyboardInterrupt):
        from arbor_cli.commands.serve import serving
        from arbor_cli.deployment.broker import run

        serving.log_as_json("broker")
        run(folder, allow_old_server)


def _serve(
    role: "Role",
    credentials: Path | None,
    health: int | None,
    for_run: str | None,
    workbench: str | None = None,
    campaign: str | None = None,
) -> None:
    if role != "profiler":  # before numpy loads, or its threads spin; a profiler's servers would inherit it
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with suppress(KeyboardInterrupt):  # which is also what SIGTERM is, until the service has started
        from arbor_cli.commands.serve import serving

        serving.serve(role, serving.Options(credentials, for_run, health, workbench, campaign))
