"""`arbor serve`: one service, as a member of a deployment or enrolled with the home's root key."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import structlog

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.local.services import GRACE
from arbor_cli.signals import cancel_on_signals
from arbor_common.claude.client import drop_keys
from arbor_eventstore.log import Log
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.members import Role

_PACKAGES = {
    "orchestrator": "arbor_orchestrator",
    "critic": "arbor_critic",
    "profiler": "arbor_profiler",
    "specialist": "arbor_specialists",
}
Run = Callable[[Log], Awaitable[None]]
logger = structlog.get_logger()


@dataclass(frozen=True)
class Options:
    credentials: Path | None
    campaign: str | None  # makes it one of a group: it serves no other, and ends when its standard input closes
    health: int | None
    workbench: str | None


def serve(role: Role, options: Options, own: Run | None = None) -> None:
    log_as_json(role)
    if role == "profiler" and not options.campaign:  # a group has dropped them, but for any that the server needs
        drop_keys()
    with _joined(options.credentials) as connector, suppress(asyncio.CancelledError):
        try:
            asyncio.run(_serve(connector, role, options, own))
        except (BadInput, Failed):
            raise
        except Exception as error:
            logger.exception("crashed")
            raise Failed(f"the {role} crashed: {_cause(error)}") from None
    logger.info("stopped")


def _joined(credentials: Path | None) -> AbstractContextManager[Connector]:
    home = Home.locate()
    return Connector.open(home, credentials.expanduser()) if credentials else Connector.open(home.create())


async def _serve(connector: Connector, role: Role, options: Options, own: Run | None) -> None:
    cancel, log = cancel_on_signals(), None
    if options.campaign:
        _follow_parent(cancel)
    run = own or _service(connector, role, options.workbench)
    cache = None if options.campaign else connector.home.folder("cache") / role
    async with AsyncExitStack() as stack:
        if options.health:
            from arbor_cli.commands.serve import health

            await stack.enter_async_context(health.reporting(options.health, lambda: bool(log and log.connected)))
        log = await stack.enter_async_context(connector.log(role, options.campaign, cache=cache))
        logger.info("serving", member=log.author.identity.certificate.name)
        await run(log)


def _service(connector: Connector, role: Role, workbench: str | None) -> Run:
    run: Callable[..., Awaitable[None]] = import_module(f"{_PACKAGES[role]}.service").run
    if workbench is not None:
        from arbor_profiler.source.listening import Address

        try:
            Address.parse(workbench).check(connector.credentials(role).tls)
        except ValueError as error:
            raise BadInput(f"--workbench: {error}") from None
        except OSError as error:
            raise BadInput(f"--workbench: {error.strerror}; give a name of this host, and a free port") from None
    return partial(run, folder=connector.home.folder("prepared"), address=workbench) if role == "profiler" else run


def _follow_parent(cancel: Callable[[], None]) -> None:
    loop, pipe = asyncio.get_running_loop(), sys.stdin.fileno()

    def closed() -> None:
        if not os.read(pipe, 1024):
            loop.remove_reader(pipe)
            signal.alarm(GRACE)  # fatal: there may be nobody left to kill a service that hangs
            cancel()

    loop.add_reader(pipe, closed)


def _cause(error: BaseException) -> str:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else f"{type(error).__name__}: {error}"


def log_as_json(role: str) -> None:
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    structlog.contextvars.bind_contextvars(role=role)
