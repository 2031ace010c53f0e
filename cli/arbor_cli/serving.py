"""`arbor serve`: one service, enrolled with the home's root key."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module

import structlog

from arbor_cli.embedded.broker import Broker
from arbor_cli.embedded.group import GRACE
from arbor_cli.embedded.home import Home
from arbor_cli.errors import Failed
from arbor_cli.signals import cancel_on_signals
from arbor_eventstore.log import Log
from arbor_schemas.members import Role

_PACKAGES = {
    "orchestrator": "arbor_orchestrator",
    "critic": "arbor_critic",
    "profiler": "arbor_profiler",
    "specialist": "arbor_specialists",
}
Run = Callable[[Log], Awaitable[None]]
logger = structlog.get_logger()


def serve(role: Role, campaign: str | None, own: Run | None = None) -> None:
    """With a campaign, this is one of a group: it serves no other, and ends when its standard input closes."""
    _log_as_json(role)
    with Broker(Home.locate().create()).joined() as broker, suppress(asyncio.CancelledError):
        try:
            asyncio.run(_serve(broker, role, campaign, own))
        except Exception as error:
            logger.exception("crashed")
            raise Failed(f"the {role} crashed: {_cause(error)}") from None
    logger.info("stopped")


async def _serve(broker: Broker, role: Role, campaign: str | None, own: Run | None) -> None:
    cancel = cancel_on_signals()
    if campaign:
        _follow_parent(cancel)
    run: Callable[..., Awaitable[None]] = own or import_module(f"{_PACKAGES[role]}.service").run
    async with broker.log(role, campaign) as log:
        logger.info("serving", member=log.author.identity.certificate.name)
        await (run(log, broker.home.folder("prepared")) if role == "profiler" else run(log))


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


def _log_as_json(role: Role) -> None:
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
