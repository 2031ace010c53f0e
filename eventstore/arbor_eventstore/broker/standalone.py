"""One of a deployment's brokers, run in the foreground from the folder that `arbor init` wrote for it."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Literal

import structlog

from arbor_eventstore import locks
from arbor_eventstore.broker import nats_server, streams
from arbor_eventstore.broker.connection import Connection, cancel
from arbor_eventstore.broker.credentials import Access
from arbor_eventstore.broker.supervisor import Status, Supervisor
from arbor_eventstore.files import write_atomically
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.model import Model

SETTINGS_FILE = "broker.json"
CONFIG_FILE = "nats.conf"
_RUNNING_CONFIG_FILE = "running.conf"  # CONFIG_FILE, plus the storage options that this nats-server's version accepts
_LOCK_FILE = "broker.lock"

_STORAGE_ERRORS = ("will be DISABLED", "Critical write error", "no space left")  # only a restart clears these
_POLL_INTERVAL = 0.25
_STOP_TIMEOUT = 5

logger = structlog.get_logger()


class Settings(Model):
    version: Literal[1] = 1
    access: Access  # to this broker, as the streams' owner
    replicas: int


async def serve(program: Path, folder: Path, settings: Settings) -> None:
    """Runs until it is cancelled. Raises Failed if the server exits by itself."""
    with _lock_folder(folder):
        version = nats_server.version(program)
        _write_running_config(folder, version)
        variables = nats_server.cluster_variables(version) if settings.replicas > 1 else {}
        async with _pipe() as (output, output_descriptor):
            supervisor = Supervisor(
                [program, "--config", _RUNNING_CONFIG_FILE],
                folder,
                env=os.environ | variables,
                output=output_descriptor,
                stop_timeout=_STOP_TIMEOUT,
                stop_when_disk_full=True,  # so that members wait, or move to another broker
            )
            await _Broker(supervisor, folder, settings).run(output)


class _Broker:
    def __init__(self, supervisor: Supervisor, folder: Path, settings: Settings) -> None:
        self._supervisor = supervisor
        self._folder = folder
        self._settings = settings
        self._server_ready = asyncio.Event()
        self._last_line = ""

    async def run(self, output: asyncio.StreamReader) -> None:
        jobs = self._supervise(), self._relay_output(output), self._create_streams()
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                await cancel(task)
            self._supervisor.stop()

    async def _supervise(self) -> None:
        previous = None
        while True:
            status = self._supervisor.check()
            if status is Status.EXITED and previous is Status.EXITED:  # in between, its last output was relayed
                raise Failed(f"nats-server ended with exit code {self._supervisor.exit_code}: {self._last_line}")
            if status is Status.DISK_FULL and previous is not status:
                logger.error("the disk is full; the broker starts once there is room", folder=str(self._folder))
            if status is Status.RESTARTING and previous is not status:
                logger.error("the broker's storage failed; restarting it")
            previous = status
            await asyncio.sleep(_POLL_INTERVAL)

    async def _relay_output(self, output: asyncio.StreamReader) -> None:
        while not output.at_eof():
            line = await _read_line(output)
            logger.info("nats-server", said=line)
            self._last_line = line
            if "Server is ready" in line:
                self._server_ready.set()
            if "[ERR]" in line and any(error in line for error in _STORAGE_ERRORS):
                self._supervisor.request_restart()

    async def _create_streams(self) -> None:
        """After each start of the server."""
        while True:
            await self._server_ready.wait()
            self._server_ready.clear()
            await _declare_streams(self._settings)
            logger.info("serving")


async def _declare_streams(settings: Settings) -> None:
    access = settings.access.model_copy(update={"allow_old_server": True})  # `serve`'s caller has checked the version
    async with Connection(access, patient=True) as connection:
        await connection.persist("create the log", lambda _: streams.declare(connection.client, settings.replicas))


def _lock_folder(folder: Path) -> locks.Lock:
    lock = locks.try_acquire(folder / _LOCK_FILE)
    if lock is None:
        raise BadInput(f"a broker is already running in {folder}")
    return lock


def _write_running_config(folder: Path, version: tuple[int, ...]) -> None:
    file = folder / _RUNNING_CONFIG_FILE
    config = f'include "{CONFIG_FILE}"\n{nats_server.storage_config(version)}\n'
    if file.exists() and file.read_text() == config:
        return  # a write would fail on a full disk
    try:
        write_atomically(file, config, private=True)
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}") from None


@asynccontextmanager
async def _pipe() -> AsyncIterator[tuple[asyncio.StreamReader, int]]:
    """A reader, and the descriptor of the pipe's other end. The one pipe outlasts the server's restarts."""
    read_descriptor, write_descriptor = os.pipe()
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: protocol, os.fdopen(read_descriptor, "rb")
    )
    try:
        yield reader, write_descriptor
    finally:
        transport.close()
        os.close(write_descriptor)


async def _read_line(output: asyncio.StreamReader) -> str:
    while True:
        with suppress(ValueError):  # an overlong line, which quotes a client's junk, is skipped
            line = await output.readline()
            return line.decode(errors="replace").rstrip()
