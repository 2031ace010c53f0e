"""`arbor serve`: one service, as a member of a deployment or enrolled with the home's root key."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import structlog

from arbor_cli.commands.selection import find_campaign
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.local.services import STOP_TIMEOUT
from arbor_cli.signals import cancel_on_signals
from arbor_common.app import ServiceApp, Settings
from arbor_common.campaigns import run_until
from arbor_common.claude.client import drop_api_keys
from arbor_eventstore.broker.credentials import Tls
from arbor_eventstore.ledgers import MEMBERS
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.members import Role

_PACKAGES = {
    "orchestrator": "arbor_orchestrator",
    "critic": "arbor_critic",
    "profiler": "arbor_profiler",
    "specialist": "arbor_specialists",
}
AppFactory = Callable[[Settings], ServiceApp]
logger = structlog.get_logger()


@dataclass(frozen=True)
class Options:
    credentials: Path | None
    for_run: str | None  # the campaign of the `arbor run` that started it; it ends when its standard input closes
    health: int | None
    workbench: str | None
    campaign: str | None  # as the user named it; the service ends with it


def serve(role: Role, options: Options, create_own_app: AppFactory | None = None) -> None:
    log_as_json(role)
    if role == "profiler" and not options.for_run:  # `arbor run` has dropped them, but for any that the server needs
        drop_api_keys()
    home = Home.locate() if options.credentials else Home.locate().create()
    credentials_file = options.credentials.expanduser() if options.credentials else None
    with Connector.open(home, credentials_file) as connector, suppress(asyncio.CancelledError):
        try:
            with connector.explaining_failures():
                asyncio.run(_serve(connector, role, options, create_own_app))
        except (BadInput, Failed):
            raise
        except Exception as error:
            logger.exception("crashed")
            raise Failed(f"the {role} crashed: {_root_cause(error)}") from None
    logger.info("stopped")


async def _serve(connector: Connector, role: Role, options: Options, create_own_app: AppFactory | None) -> None:
    cancel = cancel_on_signals()
    if options.for_run:
        _end_with_parent(cancel)
    credentials = connector.credentials(role)
    if options.workbench is not None:
        _check_workbench_address(options.workbench, credentials.tls)
    chosen = None if options.campaign is None else await _unfinished_campaign(connector, role, options.campaign)
    campaign = options.for_run or chosen
    cache = None if campaign else connector.home.folder("cache") / role
    create_app = create_own_app or _built_in_factory(role, connector.home, options.workbench)
    app = create_app(Settings(credentials, campaign, cache, options.health))
    if chosen:
        await run_until(app.serve(), _until_finished(app, chosen))
    else:
        await app.serve()


async def _unfinished_campaign(connector: Connector, role: Role, name: str) -> str:
    async with connector.log(role, MEMBERS):  # a service waits for its broker
        campaign = await find_campaign(connector, name)
    async with connector.log(role, campaign) as log:
        state = log.states[campaign]
    if state.started.mode != "tune":
        raise BadInput(f"--campaign: {state.id} is an arbor {state.started.mode}, which only measures")
    if state.result:
        raise BadInput(f"--campaign: {state.id} has finished; first go on with: arbor resume {state.id} --budget 1h")
    return state.id


async def _until_finished(app: ServiceApp, campaign: str) -> None:
    await app.caught_up.wait()  # the replay of a reopened campaign passes through its earlier end
    await app.log.until(lambda: campaign in app.log.states and app.log.states[campaign].result is not None)


def _built_in_factory(role: Role, home: Home, workbench: str | None) -> AppFactory:
    create_app: Callable[..., ServiceApp] = import_module(f"{_PACKAGES[role]}.service").create_app
    if role == "profiler":
        return partial(create_app, folder=home.folder("prepared"), workbench_address=workbench)
    return create_app


def _check_workbench_address(address: str, tls: Tls | None) -> None:
    from arbor_profiler.source.listening import Address

    try:
        Address.parse(address).check(tls)
    except ValueError as error:
        raise BadInput(f"--workbench: {error}") from None
    except OSError as error:
        raise BadInput(f"--workbench: {error.strerror}; give a name of this host, and a free port") from None


def _end_with_parent(cancel: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    pipe = sys.stdin.fileno()

    def on_readable() -> None:
        if not os.read(pipe, 1024):
            loop.remove_reader(pipe)
            signal.alarm(STOP_TIMEOUT)  # fatal: there may be nobody left to kill a service that hangs
            cancel()

    loop.add_reader(pipe, on_readable)


def _root_cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}"


def log_as_json(role: str) -> None:
    """One JSON object to a line on standard error, for the libraries' warnings too."""
    processors: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    renderer = structlog.processors.JSONRenderer()
    structlog.configure(processors=[*processors, renderer], logger_factory=structlog.WriteLoggerFactory(sys.stderr))
    structlog.contextvars.bind_contextvars(role=role)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=processors))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
