"""`arbor serve broker`: one of a deployment's nats-servers, run from its folder."""

import asyncio
from asyncio.subprocess import DEVNULL, PIPE, STDOUT, Process
from contextlib import suppress
from pathlib import Path
from typing import Literal

import structlog

from arbor_cli.deployment import files
from arbor_cli.local import programs
from arbor_cli.signals import cancel_on_signals, first
from arbor_eventstore import locks
from arbor_eventstore.broker import nats_server, streams
from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.broker.credentials import Access
from arbor_eventstore.broker.keeper import die_with_parent, disk_full
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.model import Model

SETTINGS, CONFIG = "broker.json", "nats.conf"
_RUNNING = "running.conf"  # CONFIG, and what suits the server's release
_STORAGE_FAILED = ("will be DISABLED", "Critical write error", "no space left")  # only a restart mends these
_PAUSE = 1  # seconds before that restart
_LOOK = 0.25  # seconds between looks at the disk

logger = structlog.get_logger()


class Settings(Model):
    version: Literal[1] = 1
    access: Access  # to this broker, as the streams' owner
    replicas: int


def run(folder: Path, allow_old: bool) -> None:
    """Until SIGTERM or SIGINT. Raises Failed if the server ends by itself."""
    settings = files.read(folder / SETTINGS, Settings, "name a broker's folder that arbor init wrote, as DIR/broker-1")
    program = programs.find("nats-server")
    if streams.is_vulnerable(version := nats_server.version(program)) and not allow_old:
        raise BadInput(
            f"{program} is version {'.'.join(map(str, version)) or 'unknown'}, which has known holes; install 2.10.27, "
            "2.11.1 or later and set ARBOR_NATS_SERVER to it, or accept them with --allow-old-server"
        )
    if not (lock := locks.try_acquire(folder / "broker.lock")):
        raise BadInput(f"a broker is already running in {folder}")
    with lock, suppress(asyncio.CancelledError):
        _configure(folder / _RUNNING, f'include "{CONFIG}"\n{nats_server.storage(version)}\n')
        asyncio.run(_serve(program, folder, settings))


def _configure(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:  # the disk may be full
        path.unlink(missing_ok=True)
        files.create(path, text)


async def _serve(program: Path, folder: Path, settings: Settings) -> None:
    cancel_on_signals()
    while True:
        if disk_full(folder):
            logger.error("the disk is full; the broker starts once there is room", folder=str(folder))
            await _disk(folder, full=False)
        server = await asyncio.create_subprocess_exec(
            *(program, "--config", _RUNNING),
            cwd=folder,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            umask=0o077,
            start_new_session=True,
            preexec_fn=die_with_parent,
        )
        try:
            listening = asyncio.Event()
            await first(_relay(server, listening), _declare(settings, listening), _disk(folder, full=True))
        finally:
            await _stop(server)
        logger.error("the broker's storage failed; restarting it")
        await asyncio.sleep(_PAUSE)


async def _disk(folder: Path, full: bool) -> None:
    while disk_full(folder) != full:
        await asyncio.sleep(_LOOK)


async def _relay(server: Process, listening: asyncio.Event) -> None:
    """Returns if the server needs a restart."""
    assert server.stdout
    line = ""
    while raw := await _line(server.stdout):
        logger.info("nats-server", said=(line := raw.decode(errors="replace").rstrip()))
        if "Server is ready" in line:
            listening.set()
        if "[ERR]" in line and any(words in line for words in _STORAGE_FAILED):
            return
    raise Failed(f"nats-server ended with exit code {await server.wait()}: {line}")


async def _line(output: asyncio.StreamReader) -> bytes:
    while True:
        with suppress(ValueError):  # overlong: it quotes a client's junk
            return await output.readline()


async def _declare(settings: Settings, listening: asyncio.Event) -> None:
    await listening.wait()
    async with Connection(settings.access.model_copy(update={"allow_old_server": True}), patient=True) as connection:
        await connection.persist("create the log", lambda wait: streams.declare(connection.client, settings.replicas))
    logger.info("serving")
    await asyncio.Event().wait()


async def _stop(server: Process) -> None:
    with suppress(ProcessLookupError):
        server.terminate()
        try:
            await asyncio.wait_for(server.communicate(), 5)
        except TimeoutError:
            server.kill()
    await server.wait()
