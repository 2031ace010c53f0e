"""The nats-server program's version, and the configuration that depends on it."""

import subprocess
from pathlib import Path

from arbor_eventstore.broker.streams import release
from arbor_eventstore.broker.supervisor import STORE_FOLDER

# The default limit is a share of the space that was free at the start, however much is freed later.
_UNLIMITED_BYTES = 2**50


def version(program: Path) -> tuple[int, ...]:
    result = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace", check=False)
    return release(result.stdout)


def syncs(version: tuple[int, ...]) -> bool:
    """Whether it can put each message on the disk before it acknowledges it."""
    return version >= (2, 10)


def storage_config(version: tuple[int, ...]) -> str:
    """The `jetstream` block of a configuration file."""
    sync = ", sync_interval: always" if syncs(version) else ""  # 2.9 refuses to start with this option
    return f'jetstream {{ store_dir: "{STORE_FOLDER}", max_file_store: {_UNLIMITED_BYTES}{sync} }}'


def cluster_variables(version: tuple[int, ...]) -> dict[str, str]:
    """For the environment of a server that has peers.

    As these versions start, the goroutine that sends Raft's messages reads the system account, which another is about
    to set. If it comes first, every vote and acknowledgement is dropped until the next start, and nothing is logged.
    With one thread for goroutines, it waits its turn.
    """
    return {"GOMAXPROCS": "1"} if (2, 10, 23) <= version < (2, 11) else {}
