"""`arbor serve broker`: one of a deployment's nats-servers, run from its folder."""

import asyncio
from contextlib import suppress
from pathlib import Path

from arbor_cli.deployment import files
from arbor_cli.local import programs
from arbor_cli.signals import cancel_on_signals
from arbor_eventstore.broker import nats_server, standalone, streams
from arbor_schemas.errors import BadInput

_REMEDY = "name a broker's folder that arbor init wrote, such as DIR/broker-1"


def run(folder: Path, allow_old: bool) -> None:
    """Runs until SIGTERM or SIGINT. Raises Failed if the server exits by itself."""
    settings = files.read(folder / standalone.SETTINGS_FILE, standalone.Settings, _REMEDY)
    program = programs.find("nats-server")
    if not allow_old:
        _refuse_vulnerable_version(program)
    with suppress(asyncio.CancelledError):
        asyncio.run(_serve(program, folder, settings))


def _refuse_vulnerable_version(program: Path) -> None:
    version = nats_server.version(program)
    if streams.is_vulnerable(version):
        number = ".".join(map(str, version)) or "unknown"
        raise BadInput(
            f"{program} is version {number}, which has known security holes; install 2.10.27, 2.11.1 or later "
            "and set ARBOR_NATS_SERVER to it, or accept the risk with --allow-old-server"
        )


async def _serve(program: Path, folder: Path, settings: standalone.Settings) -> None:
    cancel_on_signals()
    await standalone.serve(program, folder, settings)
